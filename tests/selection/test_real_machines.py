"""Healthy machines that the newest release fails on get one that runs there, and rehearsals have their say."""

import pytest

import envbuilder
from envbuilder.catalog.rehearsals import Rehearsal, speaking_for
from envbuilder.machine.described import from_table
from envbuilder.model.stack import PartialStack, Stack
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan
from envbuilder.selection.rules import judge
from tests.support.catalogs import with_rehearsals

STACK = Stack("2.22.1", (3, 13), (12, 9), (9, 29), "pypi")


def machine(*gpus, driver="580.65.06", **more):
    return from_table({"gpus": list(gpus), "driver": driver, "os": "linux", **more}, str)


def minor_for(described):
    return envbuilder.plan(described).groups[0].stack.release[:2]


@pytest.mark.parametrize(
    ("described", "code", "minor"),
    [
        (machine("A10-24Q"), "tf-needs-vmm", (2, 21)),
        (machine("8.6 without VMM"), "tf-needs-vmm", (2, 21)),
        (machine("10.3"), "tf-2.22-llvm-target", (2, 21)),
        (machine("12.1"), "tf-2.22-llvm-target", (2, 21)),
        (machine("A100", driver="525.147.05"), "tf-needs-newer-attribute", (2, 20)),
        (machine("RTX 4070", nvml=False), "tf-needs-nvml", (2, 20)),
    ],
)
def test_a_machine_gets_the_newest_release_that_runs_on_it(described, code, minor):
    assert code in [item.code for item in envbuilder.check(described, tf="2.22").findings if item.severity == "error"]
    assert minor_for(described) == minor


@pytest.mark.parametrize(
    "described", [machine("A10-24Q with VMM"), machine("12.0"), machine("A100", driver="530.30.02")], ids=str
)
def test_its_nearest_neighbour_keeps_the_newest(described):
    assert minor_for(described) == (2, 22)


def test_targets_that_differ_only_in_a_trait_are_both_served(catalog):
    targets = {"virtual": machine("8.6 without VMM"), "physical": machine("8.6")}
    (group,) = make_plan(targets, Constraints(), catalog).groups
    assert group.stack.release[:2] == (2, 21)


def test_a_small_gpu_that_tensorflow_ignores_holds_nothing_back():
    result = envbuilder.plan(machine("Quadro K620 with 3 multiprocessors", "RTX 3060"))
    assert result.groups[0].stack.release[:2] == (2, 22)
    assert "gpu-passed-over" in [item.code for item in result.findings]


@pytest.mark.parametrize("others", [[], ["6.1 with 3 multiprocessors"]])
def test_a_small_gpu_beside_no_larger_one_is_served(others):
    assert minor_for(machine("Quadro K620 with 3 multiprocessors", *others)) == (2, 16)


@pytest.mark.parametrize(("is_activated", "severity"), [(False, "warning"), (True, "note")])
def test_the_allocator_under_wsl_is_a_doubt_unless_we_activate(catalog, is_activated, severity):
    findings = judge(machine("RTX 4070", os="wsl"), PartialStack("2.22.1", is_activated=is_activated), catalog)
    assert {item.code: item.severity for item in findings}["tf-wsl-allocator"] == severity


def rehearsal(driver_cuda, status):
    return Rehearsal(STACK, (8, 6), driver_cuda, status, "2026-01-01", "xla: it broke")


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (("passed", "passed"), [None, "passed", "passed", "passed", "passed", "passed"]),
        (("failed", "failed"), ["failed"] * 6),
        (("failed", "passed"), ["failed", "failed", None, "passed", "passed", "passed"]),
        (("passed", "failed"), [None, "passed", "passed", "failed", "failed", "failed"]),
    ],
)
def test_a_pass_holds_for_newer_drivers_and_a_failure_for_older(statuses, expected):
    rehearsals = list(map(rehearsal, [(12, 2), (13, 0)], statuses))
    found = [speaking_for(rehearsals, cuda) for cuda in [(12, 1), (12, 2), (12, 8), (13, 0), (13, 4), None]]
    assert [each and each.status for each in found] == expected


@pytest.mark.parametrize(("gpu", "minor"), [("8.6", (2, 21)), ("8.9", (2, 22))])
def test_a_release_that_failed_its_rehearsal_is_not_planned_for_that_gpu(catalog, gpu, minor):
    with_failure = with_rehearsals(catalog, [rehearsal((13, 5), "failed")])
    plan = make_plan({"it": machine(gpu)}, Constraints(), with_failure)
    assert plan.groups[0].stack.release[:2] == minor


@pytest.mark.parametrize(
    ("arguments", "is_rehearsed"),
    [
        (["--gpu", "H100", "--driver", "580.65"], True),
        (["--gpu", "H100", "--gpu", "8.7"], False),
        (["--gpu", "T4", "--os", "windows"], False),
        (["--gpu", "T4", "--tf", "2.9.1"], False),
        (["--gpu", "T4", "--source", "conda"], False),
    ],
)
def test_a_plan_says_rehearsed_only_of_that_release_on_those_gpus(cli, arguments, is_rehearsed):
    assert cli("plan", *arguments, "--json").json["rehearsed"] is is_rehearsed


def test_a_plan_never_calls_a_rehearsal_a_verification(cli):
    said = cli("plan", "--gpu", "H100").said
    assert "rehearsed over a simulated driver for compute capability 9.0" in said and "verified" not in said
