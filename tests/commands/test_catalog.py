"""catalog: show what is known, and add to it."""

import pytest

from tests.support.archives import wheel
from tests.support.binaries import elf, fatbin, tensorflow_files
from tests.support.packages import NEWEST_RELEASE
from tests.support.scenarios import scenario

REQUIRES = ['nvidia-cudnn-cu12>=9.10.2.21; extra == "and-cuda"', 'nvidia-cublas-cu12<13; extra == "and-cuda"']
TAG = "cp313-cp313-manylinux_2_27_x86_64"
ON_A_T4 = ("--gpu", "T4", "--os", "linux", "--json")


@pytest.fixture
def future(tmp_path):
    """The wheel of a release that the catalogue has never seen."""
    name, data = wheel("tensorflow", "2.40.0", REQUIRES, tensorflow_files(), TAG)
    (tmp_path / name).write_bytes(data)
    return name


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [(["list"], "passed"), (["list", "--libraries"], "9.10.2.21"), (["show", "2.10"], "cudart64_110.dll")],
)
def test_what_is_known_is_shown(cli, arguments, shown):
    assert shown in cli("catalog", *arguments).out


def test_scan_tells_the_two_kinds_of_gpu_code_apart(cli, future):
    found = cli("catalog", "scan", future, "--json").json
    assert found["code"] == {"sass": "60 70 80 90", "ptx": "90", "isa": "8.5"}
    assert found["elementwise_code"] == {"sass": "60 70 80", "ptx": "90a", "isa": "8.5"}


def test_scan_finds_what_a_wheel_was_built_for(cli, future):
    found = cli("catalog", "scan", future, "--json").json
    assert (found["cuda"], found["cudnn"], found["glibc"], found["tags"]) == ("12.5.1", "9.10.0", "2.27", [TAG])
    assert "libcudart.so.12" in found["loads"]


def test_scan_shows_a_person_the_ptx_with_its_suffix(cli, future):
    assert "PTX 90a" in cli("catalog", "scan", future).said


def test_a_release_is_unknown_until_it_is_added(cli, future):
    assert cli("check", "--tf", "2.40", *ON_A_T4).json["verdict"] == "unknown"
    cli("catalog", "add", future)
    assert cli("check", "--tf", "2.40", *ON_A_T4).json["verdict"] == "ok"


def test_an_added_release_is_planned_and_said_not_to_have_been_run(cli, future):
    cli("catalog", "add", future)
    planned = cli("plan", *ON_A_T4)
    assert (planned.pins["tensorflow"], planned.json["installed_and_run"]) == ("2.40.0", False)


def test_an_added_release_is_not_planned_for_a_gpu_that_it_cannot_serve(cli, future):
    cli("catalog", "add", future)
    assert cli("plan", "--gpu", "RTX 5090", "--json").pins["tensorflow"] == NEWEST_RELEASE


@scenario
def updated(user, registry):
    """`catalog update`, where the index has two patches of a new release."""
    registry.reset()
    for version in ("2.40.0", "2.40.1"):
        registry.add_wheel("tensorflow", version, REQUIRES, tensorflow_files(), TAG)
    return user("catalog", "update")


def test_update_downloads_only_the_newest_patch(updated):
    assert [path for path in updated.requests if path.endswith(".whl")] == [f"/packages/tensorflow-2.40.1-{TAG}.whl"]


def test_update_says_how_many_builds_it_added(updated):
    assert "1 build" in updated.said


def test_update_keeps_no_download(updated, user):
    assert list(user.store.rglob("*.whl")) == []


def test_an_earlier_patch_inherits_the_scan(updated, user):
    (shown,) = user("catalog", "show", "2.40", "--json").json["tensorflow"]
    assert (shown["version"], shown["inherited_by"], shown["grade"]) == ("2.40.1", ["2.40.0"], "scanned")


def test_a_second_update_scans_nothing(updated, user, registry):
    assert "every build" in user("catalog", "update").said
    assert registry.downloads() == []


@scenario
def updated_one(user, registry):
    """`catalog update 2.40`, where the index has two new releases, and cuDNNs that only they can take."""
    registry.reset()
    requires = ['nvidia-cudnn-cu12>=9.51,<9.54; extra == "and-cuda"', REQUIRES[1]]
    for version in ("2.40.0", "2.41.0"):
        registry.add_wheel("tensorflow", version, requires, tensorflow_files(), TAG, date="2026-01-05")
    registry.add_wheel("tensorflow", "2.40.0", tag="cp313-cp313-win_amd64", date="2026-01-05")
    cudnn = {"nvidia/cudnn/lib/libcudnn_ops.so.9": elf({".nv_fatbin": fatbin([75, 80])})}
    for minor in range(50, 55):
        registry.add_wheel("nvidia-cudnn-cu12", f"9.{minor}.0.1", (), cudnn, "py3-none-manylinux_2_27_x86_64")
    return user("catalog", "update", "2.40")


def test_one_release_brings_its_own_wheels_and_the_ends_of_its_libraries_range(updated_one):
    wheels = [path.split("/")[-1].split("-")[:2] for path in updated_one.requests if path.endswith(".whl")]
    cudnns = [["nvidia_cudnn_cu12", version] for version in ("9.51.0.1", "9.53.0.1")]
    assert wheels == [["tensorflow", "2.40.0"]] * 2 + cudnns


def test_one_release_asks_no_conda_channel(updated_one):
    assert [path for path in updated_one.requests if "repodata" in path] == []


def test_one_release_is_then_planned(updated_one, user):
    pins = user("plan", *ON_A_T4).pins
    assert (pins["tensorflow"], pins["cudnn"]) == ("2.40.0", "9.53.0.1")


@pytest.mark.parametrize(("day", "is_planned"), [("2026-01-05", True), ("2026-01-04", False)])
def test_a_scanned_release_counts_from_its_own_day(updated_one, user, day, is_planned):
    assert (user("plan", "--as-of", day, *ON_A_T4).pins["tensorflow"] == "2.40.0") == is_planned


def test_a_second_update_of_one_release_downloads_nothing(updated_one, user):
    assert [path for path in user("catalog", "update", "2.40").requests if path.endswith(".whl")] == []


def test_a_release_that_the_index_lacks_is_refused_with_its_newest(updated_one, user):
    assert "its newest is 2.41.0" in user("catalog", "update", "2.42", status=1).said


def test_a_later_patch_leaves_the_earlier_one_its_own_scan(updated_one, user, registry):
    registry.add_wheel("tensorflow", "2.40.1", REQUIRES, tensorflow_files(), TAG)
    user("catalog", "update", "2.40")
    shown = user("catalog", "show", "2.40", "--json").json["tensorflow"]
    on_linux = [(build["version"], build["inherited_by"]) for build in shown if build["platform"] == "linux-64"]
    assert on_linux == [("2.40.1", []), ("2.40.0", [])]
