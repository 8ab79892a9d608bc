"""A CPU target is described explicitly, and gets the stack that is nearest to the GPU targets'."""

import pytest

import envbuilder
from envbuilder.machine.described import from_table, to_table
from envbuilder.machine.machine_file import read_machines
from envbuilder.model.errors import InputError
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan
from envbuilder.selection.recipe import recipe_of
from tests.support.packages import NEWEST_RELEASE

PLATFORMS = {
    "linux-64": ["--gpu", "none"],
    "linux-aarch64": ["--gpu", "none", "--arch", "aarch64"],
    "win-64": ["--gpu", "None", "--os", "windows"],
    "osx-arm64": ["--os", "macos"],
}
MAC = envbuilder.describe(os="macos")
LINUX = envbuilder.describe("none")
ARM = envbuilder.describe("none", arch="aarch64")
T4 = envbuilder.describe("T4", "535.104.05", "linux")


@pytest.mark.parametrize("platform", PLATFORMS)
def test_it_survives_in_a_machine_file_and_in_a_target(cli, platform):
    (machine,) = read_machines(cli("detect", *PLATFORMS[platform], "--json").out, "file").values()
    again = from_table(dict(to_table(machine)), str)
    assert (again.is_cpu_only, again.platform) == (True, platform)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_alone_it_is_planned_with_the_newest_release_and_no_cuda(cli, platform):
    result = cli("plan", *PLATFORMS[platform], "--json")
    assert result.pins == {"tensorflow": NEWEST_RELEASE, "python": "3.13", "cuda": None, "cudnn": None}
    assert len(result.json["groups"]) == 1 and result.codes() == []


@pytest.mark.parametrize("described", [{}, {"os": "linux"}, {"os": "linux", "arch": "aarch64"}], ids=str)
def test_a_machine_whose_gpu_is_only_unknown_is_no_cpu_target(described):
    assert not envbuilder.describe(**described).is_cpu_only


@pytest.mark.parametrize(
    ("described", "said"),
    [
        ({"gpus": ["none", "T4"]}, "no other GPU"),
        ({"gpus": "none", "driver": "550"}, "no driver"),
        ({"os": "macos", "arch": "x86_64"}, "cannot be macos on x86_64"),
        ({"gpus": "none", "os": "windows", "arch": "arm64"}, "cannot be windows on aarch64"),
    ],
)
def test_a_description_that_cannot_be_is_refused(described, said):
    with pytest.raises(InputError, match=said):
        envbuilder.describe(**described)


@pytest.mark.parametrize(
    ("target", "release", "pin", "severity"),
    [
        (LINUX, "2.10", "tensorflow-cpu==2.10.1", None),
        (LINUX, "1.15", "tensorflow==1.15.5", None),
        (ARM, "2.15", "tensorflow==2.15.1", None),
        (MAC, "2.16", "tensorflow==2.16.2", None),
        (MAC, "2.10", "tensorflow-macos==2.10.0", "note"),
        (ARM, "<2.10", None, "error"),
    ],
)
def test_it_gets_that_platforms_package_of_the_same_release(catalog, target, release, pin, severity):
    plan = make_plan({"gpu": T4, "it": target}, Constraints.parse(release, None, None), catalog)
    assert [recipe_of(group, catalog).pip[0].spec for group in plan.cpu_groups] == [pin] * bool(pin)
    assert [item.severity for item in plan.findings if item.message.startswith("it")] == [severity] * bool(severity)


def test_it_never_holds_the_gpu_targets_back_and_another_release_is_a_warning(catalog):
    old = envbuilder.describe("T4", "418.87", "linux")
    plan = make_plan({"gpu": old, "mac": MAC}, Constraints(), catalog)
    assert [group.stack.tensorflow for group in plan.locked_groups] == ["2.3.4", "2.5.0"]
    (warning,) = (item for item in plan.findings if item.severity == "warning")
    assert "TensorFlow 2.5.0 in place of 2.3.4" in warning.message


@pytest.mark.parametrize(
    ("arguments", "near"), [(["--tf", "1.15"], "2.5, 2.6, 2.7"), (["--tf", "2.9", "--python", "3.7"], "3.8, 3.9, 3.10")]
)
def test_a_release_that_the_platform_lacks_is_refused_with_the_nearest(cli, arguments, near):
    (error,) = cli("plan", "--os", "macos", *arguments, "--json", status=1).findings
    assert error["code"] == "no-such-release" and near in error["fix"]


@pytest.mark.parametrize(("release", "verdict"), [("2.16", "ok"), ("2.4", "broken")])
def test_check_says_whether_the_platform_has_a_release(release, verdict):
    assert envbuilder.check(MAC, tf=release).verdict == verdict


@pytest.mark.parametrize("releases", ["==2.10.*", ">=2.4,<2.6", "==2.13.*"])
@pytest.mark.parametrize("order", [1, -1])
def test_planning_again_without_gpus_keeps_every_stack(catalog, releases, order):
    targets = {"mac": MAC, "windows": envbuilder.describe("none", os="windows"), "linux": LINUX}
    stacks = [group.stack for group in make_plan(targets, Constraints(releases=releases), catalog).cpu_groups]
    earlier = [stack.as_partial() for stack in stacks][::order]
    assert [group.stack for group in make_plan(targets, Constraints(), catalog, earlier).cpu_groups] == stacks


def test_a_build_from_conda_that_cannot_be_had_is_named(cli):
    result = cli("plan", "--gpu", "none", "--source", "conda", "--tf", "2.18", "--json")
    assert "conda-forge" in result.finding("cpu-target-differs")["message"]


@pytest.mark.parametrize("asked", [["--tf", "2.13", "--python", "3.7"], ["--tf", "2.99"]], ids=" ".join)
def test_a_refusal_speaks_of_the_real_platform(cli, asked):
    result = cli("plan", "--os", "macos", *asked, "--json", status=1)
    assert result.codes() == ["no-such-release"] and "osx-arm64" in result.finding("no-such-release")["message"]


def test_cuda_is_not_called_right_for_a_mac(cli):
    assert cli("check", "--os", "macos", "--tf", "2.16", "--cuda", "12.3", "--json").codes() == ["cpu-target"]
