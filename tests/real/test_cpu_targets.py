"""Real packages for every kind of CPU target. Only the one for this machine can be installed."""

import pytest

from envbuilder.locking.lockset import read_set
from envbuilder.project.manifest import find_manifest
from tests.support.choosing import T4

pytestmark = pytest.mark.real

TARGETS = (
    ["--gpu", "none"],
    ["--gpu", "none", "--arch", "aarch64"],
    ["--gpu", "none", "--os", "windows"],
    ["--os", "macos"],
)
WHEEL_MARKS = {"linux-64": "x86_64", "linux-aarch64": "aarch64", "win-64": "win_amd64", "osx-arm64": "macosx"}


@pytest.fixture(scope="module", params=["2.22", "2.15", "2.10"])
def team(from_wheel, request):
    user = from_wheel(f"team-{request.param}")
    user("lock", *T4, "--tf", request.param, "--with", "pandas", "--with", "tensorflow-hub")
    for target in TARGETS:
        user("lock", *target)
    user.locks = read_set(find_manifest(user.project), "tf-gpu").locks
    yield user
    user("remove", status=None)


@pytest.mark.parametrize("platform", WHEEL_MARKS)
def test_each_platform_gets_its_own_wheels_of_the_same_release(team, platform):
    lock = team.locks[f"cpu-{platform}"]
    assert (
        lock.stack.release[:2] == team.locks[""].stack.release[:2] and lock.stack.python == team.locks[""].stack.python
    )
    (numpy,) = (package for package in lock.packages if package.name == "numpy")
    assert WHEEL_MARKS[platform] in numpy.filename
    assert not [package.name for package in lock.packages if package.name.startswith(("nvidia", "cud"))]


def test_the_cpu_lock_downloads_under_a_quarter_of_what_the_gpu_lock_does(team):
    on_cpu, on_gpu = (sum(package.size for package in team.locks[name].packages) for name in ("cpu-linux-64", ""))
    print(f"{on_cpu / 1e6:.0f} MB of {on_gpu / 1e6:.0f} MB")
    assert 0 < on_cpu < on_gpu / 4


def test_the_cpu_target_installs_and_computes(team):
    steps = team("install", "--target", "cpu", "--json").steps
    assert [steps[name] for name in ("convolution", "training", "imports")] == ["passed"] * 3
