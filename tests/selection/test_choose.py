"""The best stack for one machine, over all GPUs and drivers."""

import pytest

import envbuilder
from envbuilder.machine import drivers, names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.versions import show
from envbuilder.selection.choose import select
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan

SAMPLE = [("linux", (6, 1)), ("windows", (8, 6))]
EVERY = [
    pytest.param(
        (system, capability),
        id=f"{system}-{show(capability)}",
        marks=() if (system, capability) in SAMPLE else pytest.mark.slow,
    )
    for system in ("linux", "windows", "wsl")
    for capability in sorted({capability for _, capability in names.known_gpus()})
]


@pytest.fixture(scope="module", params=EVERY)
def plans(request, catalog):
    """One GPU under every driver that makes a difference, oldest first: each machine with its plan."""
    system, capability = request.param
    firsts = [driver for _, driver, _ in drivers.cuda_releases(system)]
    every = sorted({*firsts, *(drivers.floor((major, 9), system) for major in (11, 12))})
    machines = [Machine(system, (Gpu("GPU", capability),), driver) for driver in every]
    return [(machine, make_plan({"one": machine}, Constraints(), catalog)) for machine in machines]


def test_a_machine_gets_a_stack_that_is_not_broken_or_a_refusal_with_a_fix(plans):
    for machine, plan in plans:
        if plan.groups:
            stack = plan.groups[0].stack
            pins = stack.pins()
            checked = envbuilder.check(machine, tf=pins.pop("tensorflow"), source=stack.source, **pins)
            assert checked.verdict != "broken", machine
        else:
            assert plan.findings[0].severity == "error" and plan.findings[0].fix, machine


def test_a_newer_driver_is_never_worse_until_it_drops_the_gpu(plans, catalog):
    before = None
    for machine, plan in plans:
        if plan.groups:
            rank = select([machine], Constraints(), catalog).best.rank
            assert before is None or rank <= before, machine
            before = rank
        elif before is not None:
            dropped = drivers.generation(machine.gpus[0].capability).dropped
            assert dropped and machine.driver.parts[0] >= dropped, machine


def test_an_old_glibc_gets_older_nvidia_wheels_too(catalog):
    best = select([envbuilder.describe(["T4"], os="linux")._replace(glibc=(2, 17))], Constraints(), catalog).best
    assert best.stack.tensorflow == "2.20.0"
    assert (best.candidate.cudnn.glibc, best.candidate.toolkit.glibc) == ((2, 17), (2, 17))
