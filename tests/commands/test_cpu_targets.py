"""Locks for machines without an NVIDIA GPU: they follow the GPU lock, and are installed only by choice."""

import pytest

from envbuilder.commands.shared import detection
from envbuilder.locking import match
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.lockset import read_set
from envbuilder.machine.model import Machine
from envbuilder.machine.source import MachineSource
from envbuilder.model.errors import WrongHostError
from envbuilder.project.manifest import find_manifest
from envbuilder.system.progress import SILENT
from tests.support import working
from tests.support.packages import NEWEST_RELEASE
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE
from tests.support.user import LOCK, MANIFEST

CPU_LOCK = "locks/tf-gpu/cpu-linux-64/conda-lock.yml"
MAC_LOCK = "locks/tf-gpu/cpu-osx-arm64/conda-lock.yml"


def versions_in(user, name):
    return {package.name: package.version for package in Lock(user.read(name), user.project / name).packages}


@scenario
def offered(provable, registry):
    """`provable`, whose registry also has what a Linux CPU target and a Mac need."""
    registry.add_wheel("tensorflow-cpu", NEWEST_RELEASE, ["numpy>=1.20", "six"], working.tensorflow_files())
    registry.add_conda("python", f"{PYTHON}.1", "osx-arm64")
    registry.add_conda("pip", "25.0", "osx-arm64", ["python"])
    registry.add_wheel("needs-tf", "1.0", ["tensorflow"])
    registry.add_wheel("fast", "1.0")
    registry.add_wheel("fast", "2.0", tag="py3-none-manylinux2014_x86_64")
    registry.add_wheel("linux-only", "1.0", tag="py3-none-manylinux2014_x86_64")
    return provable


@scenario
def team(offered, registry):
    """A GPU target that was locked first, then a CPU target and a Mac. `with_mac` is what the last lock said."""
    offered("lock", "--with", "needs-tf", "--with", "fast")
    offered.gpu_versions = versions_in(offered, LOCK)
    registry.add_wheel("six", "1.17")
    offered("lock", "--gpu", "none")
    offered.with_mac = offered("lock", "--os", "macos", "--json")
    return offered


@scenario
def on_cpu(team):
    team.installed = team("install", "--target", "cpu", "--json")
    return team


def test_the_gpu_lock_stays_where_and_what_it_was(team):
    assert versions_in(team, LOCK) == team.gpu_versions


def test_a_cpu_lock_has_the_gpu_locks_versions_and_no_cuda(team):
    expected = {name: version for name, version in team.gpu_versions.items() if not name.startswith("nvidia-")}
    expected["tensorflow-cpu"] = expected.pop("tensorflow")
    assert versions_in(team, CPU_LOCK) == expected


def test_each_difference_is_named(team):
    assert team.with_mac.finding("cpu-target-differs")["message"].endswith(": fast 1.0 in place of 2.0")


def test_a_difference_is_printed_even_though_no_stack_is_new(team):
    assert "[cpu-target-differs]" in team("lock", "--upgrade").out


def test_only_what_is_new_has_the_second_format(team):
    assert "version = 2" in team.read(MANIFEST)
    assert ["envbuilder.format: '2'" in team.read(name) for name in (LOCK, CPU_LOCK)] == [False, True]


def test_a_package_that_a_platform_lacks_is_refused_with_a_way_round(team):
    before = team.tree()
    refused = team("add", "linux-only", "--json", status=1)
    assert "mac cannot be locked" in refused.error and "marker" in refused.error and team.tree() == before


def test_a_marker_keeps_it_off_that_platform(team):
    result = team("add", "linux-only; sys_platform == 'linux'", "--json")
    assert "linux-only" not in versions_in(team, MAC_LOCK)
    assert "no linux-only" in result.finding("cpu-target-differs")["message"]


def test_a_login_node_still_installs_the_gpu_lock(team):
    assert team.install().pins["cuda"] == "12.9"


def test_it_is_installed_by_name_and_proved_on_the_cpu(on_cpu):
    result = on_cpu.installed
    assert (result.pins["cuda"], result.steps["libraries"], result.steps["convolution"]) == (None, "skipped", "passed")
    assert result.codes() == ["cpu-target"] and result.json["gpu_verified"] is False


def test_verify_proves_the_cpu_and_says_so_even_beside_a_gpu(on_cpu, driver):
    assert "passed on the CPU" in on_cpu("verify", env=driver | AMPERE).said


def test_it_does_not_count_as_a_gpu(on_cpu):
    on_cpu("install", "--require-gpu", status=3)


def test_the_choice_lasts_where_there_is_no_gpu(on_cpu):
    assert on_cpu("add", "pandas", "--json").pins["cuda"] is None
    assert on_cpu.warning_of_run().shown_codes == []


def test_a_machine_with_a_gpu_goes_back_to_the_gpu_lock(on_cpu, driver):
    assert on_cpu.install(env=driver | AMPERE).pins["cuda"] == "12.9"
    assert len(on_cpu.environments()) == 1


def test_doctor_does_not_miss_the_gpu(on_cpu):
    assert on_cpu("doctor", "--env", "tf-gpu", "--json").codes() == ["cpu-target"]


def test_its_lock_passes_check(team):
    assert team("check", MAC_LOCK, "--json").json["verdict"] == "ok"


def test_asking_for_a_cpu_target_that_is_not_there_has_its_own_code(locked):
    assert locked.install("--target", "cpu", status=2).code == "no-such-target"


@scenario
def cpu_alone(offered):
    offered("lock", "--gpu", "none", "--tf", "2.22")
    return offered


def test_a_project_with_no_gpu_target_has_no_gpu_lock(cpu_alone):
    assert [name for name in cpu_alone.tree() if name.endswith("conda-lock.yml")] == [CPU_LOCK]
    assert cpu_alone.install().pins["cuda"] is None


def test_a_machine_with_a_gpu_is_never_given_the_cpu_lock_unasked(cpu_alone, driver):
    assert "--target cpu" in cpu_alone.install(env=driver | AMPERE, status=1).finding("lock-unsuited")["fix"]


def test_such_a_project_keeps_its_release_when_a_package_is_added(offered, registry):
    registry.add_wheel("tensorflow-cpu", "2.21.0")
    offered("lock", "--gpu", "none", "--tf", "2.21")
    offered.replace(MANIFEST, 'tensorflow = "2.21"\n', "")
    assert offered("add", "pandas", "--json").pins["tensorflow"] == "2.21.0"


@pytest.fixture
def mac(monkeypatch):
    """The source of a command that runs on a Mac."""
    for module in (match, detection):
        monkeypatch.setattr(module, "host_platform", lambda: "osx-arm64")
    source = MachineSource()
    source.execution_host = Machine(os="macos", arch="aarch64", probed=True)
    return source


def test_a_mac_takes_its_own_lock(team, mac):
    lock_set = read_set(find_manifest(team.project), "tf-gpu")
    targets = detection.detect_targets(mac, True, SILENT, lock_set.manifest.targets.values())
    assert [each.group for each in match.groups_to_install(lock_set, mac, targets, force=False)] == ["cpu-osx-arm64"]


def test_a_mac_without_a_target_is_told_how_to_get_one(mac):
    with pytest.raises(WrongHostError) as refusal:
        detection.detect_targets(mac, True, SILENT)
    assert "--gpu none --add-target" in refusal.value.hint


def test_a_package_that_brings_cuda_along_is_named(offered, registry):
    registry.add_wheel("nvidia-nccl-cu12", "2.27.7")
    registry.add_wheel("boosting", "1.0", ["nvidia-nccl-cu12"])
    warning = offered("lock", "--gpu", "none", "--with", "boosting", "--json").finding("cpu-target-has-cuda")
    assert warning["message"].endswith("for boosting") and warning["evidence"] == ["nvidia-nccl-cu12"]


def test_differences_among_cpu_targets_are_named_too(cpu_alone):
    result = cpu_alone("lock", "--os", "macos", "--with", "fast", "--json")
    assert result.finding("cpu-target-differs")["message"].endswith(": fast 1.0 in place of 2.0")


def test_a_mistyped_package_is_not_blamed_on_the_platform(cpu_alone):
    refused = cpu_alone("add", "pandsa", "--json", status=1)
    assert "pandsa" in refused.error and "marker" not in refused.json["hint"]


def test_the_stock_solver_is_refused(cpu_alone):
    assert "CPU targets" in cpu_alone("lock", "--upgrade", "--solver", "conda-lock", "--json", status=1).error


def test_another_systems_target_is_to_be_installed_there(team):
    assert "on that machine" in team("install", "--target", "mac", "--json", status=1).json["hint"]
