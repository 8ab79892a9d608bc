"""What conda and pip are each asked for, on each system."""

from tests.support.locks import as_conda_lock_reads, versions_in
from tests.support.scenarios import scenario
from tests.support.user import LOCK


def test_pip_leaves_alone_what_conda_installs(project):
    project("lock", "--with", "conda:six")
    packages = as_conda_lock_reads(project.project / LOCK).package
    assert [package.manager for package in packages if package.name == "six"] == ["conda"]


@scenario
def for_windows(user):
    user("lock", "--gpu", "RTX 3060", "--driver", "27.21.14.6172")
    return user


def test_a_windows_driver_version_gives_a_windows_lock(for_windows):
    assert as_conda_lock_reads(for_windows.project / LOCK).metadata.platforms == ["win-64"]


def test_a_windows_lock_reads_markers_for_windows(for_windows):
    expected = {"colorama": "0.4", "tensorflow": "2.10.1", "numpy": "1.26.4", "cudnn": "8.1.0.77"}
    assert expected.items() <= versions_in(for_windows.project / LOCK).items()


def test_a_linux_target_beside_it_gets_the_same_release_with_its_own_markers(for_windows):
    for_windows("lock", "--gpu", "T4", "--os", "linux")
    versions = versions_in(for_windows.project / "locks/tf-gpu/linux-tf2.10/conda-lock.yml")
    assert versions["tensorflow"] == "2.10.1" and "colorama" not in versions
