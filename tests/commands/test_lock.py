"""lock: writes locks, keeps pins until they are upgraded, and checks without the network."""

import pytest

from tests.support.locks import versions_in
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.simulator import H100, K80
from tests.support.user import ENVIRONMENT_FILE, LOCK, MANIFEST


@scenario
def first_lock(project):
    return project("lock", "--json")


def test_it_names_the_files_that_it_wrote(first_lock, user):
    assert first_lock.json["files"][0] == str(user.project / LOCK)


def test_it_says_whether_the_lock_was_created_kept_or_updated(project):
    first, second, third = (project("lock", *more).said for more in ([], [], ["--with", "pandas"]))
    assert "created" in first and "up to date" in second and "updated" in third


@scenario
def locked_on_a_k80(user, driver):
    user("init")
    user("lock", env=driver | K80)
    return user


def test_a_manifest_without_targets_takes_this_machine(locked_on_a_k80):
    assert 'targets = ["k80"]' in locked_on_a_k80.read(MANIFEST)


def test_once_it_is_locked_another_machine_changes_nothing(locked_on_a_k80, driver):
    before = locked_on_a_k80.tree()
    locked_on_a_k80("lock", env=driver | H100)
    assert locked_on_a_k80.tree() == before


@scenario
def outdated(project, registry):
    """A lock of which six, numpy and conda's tool have newer releases."""
    project("lock", "--with", "conda:tool>=1")
    registry.add_wheel("six", "3.0")
    registry.add_wheel("numpy", "3.0")
    registry.add_conda("tool", "2.0")
    return project


def test_other_pins_stay_when_a_package_is_added(outdated):
    assert outdated("add", "pandas", "--json").json["changes"] == ["+ pandas 2.0"]


def test_one_package_is_upgraded_by_name(outdated):
    assert outdated("lock", "--upgrade", "six", "--json").json["changes"] == ["~ six 1.16 -> 3.0"]


def test_a_misspelt_name_gets_the_right_one(outdated):
    assert "'numpy'" in outdated("lock", "--upgrade", "nunpy", "--json", status=2).error


def test_everything_is_upgraded_and_each_change_is_shown(outdated):
    assert "~ numpy 2.2.0 -> 3.0 ~ six 1.16 -> 3.0 ~ tool 1.0 -> 2.0" in outdated("lock", "--upgrade").said


def test_offline_solves_from_the_cache_alone(locked):
    assert locked("lock", "--offline", "--upgrade").requests == []


def test_check_sees_that_there_is_no_lock(project):
    assert "no lock" in project("lock", "--check", "--json", status=1).finding("lock-stale")["message"]


def test_check_ignores_comments_in_the_manifest_and_line_ends_in_the_lock(locked):
    locked.write(MANIFEST, "# a comment changes nothing\n" + locked.read(MANIFEST))
    locked.replace(LOCK, "\n", "\r\n")  # as git checks it out on Windows
    checked = locked("lock", "--check", "--json")
    assert (checked.codes(), checked.requests) == ([], [])


SPOILERS = {
    "manifest": lambda user: user.append(MANIFEST, 'pip = ["pandas"]\n'),
    "edited": lambda user: user.replace(LOCK, "version: 2.2.0", "version: 2.2.1"),
    "environment.yml": lambda user: (user.project / ENVIRONMENT_FILE).unlink(),
}


@pytest.mark.parametrize("reason", SPOILERS)
def test_check_names_what_made_the_lock_stale_without_the_network(locked, reason):
    SPOILERS[reason](locked)
    checked = locked("lock", "--check", "--json", status=1)
    assert reason in checked.finding("lock-stale")["message"] and checked.requests == []


def test_targets_that_share_no_stack_get_a_lock_each(for_a_cluster):
    folder = for_a_cluster.project / "locks/tf-gpu"
    assert versions_in(folder / "linux-tf2.11/conda-lock.yml")["cudnn"] == "8.1.0.77"
    assert versions_in(folder / "linux-tf2.22/conda-lock.yml")["nvidia-cudnn-cu12"] == "9.10.2.21"


def test_the_lock_of_a_dropped_target_goes(for_a_cluster):
    for_a_cluster.replace(MANIFEST, '"k80", ', "")
    for_a_cluster("lock")
    left = sorted(path.name for path in (for_a_cluster.project / "locks/tf-gpu").iterdir())
    assert left == ["conda-lock.yml", "environment.yml"]


@pytest.mark.slow
def test_an_environment_is_locked_though_a_later_one_has_no_stack(locked):
    locked.append(MANIFEST, f'[environments.other]\npython = "{PYTHON}"\n')
    locked("lock")
    locked.replace(MANIFEST, "[environments.tf-gpu]\n", '[environments.tf-gpu]\npip = ["pandas"]\n')
    locked.replace(MANIFEST, "[environments.other]\n", '[environments.other]\ntensorflow = "9.9"\n')
    assert locked("lock", "--json", status=1).codes("error") == ["no-such-release"]
    assert "pandas" in locked.read(LOCK)
