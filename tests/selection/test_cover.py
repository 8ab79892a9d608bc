"""The fewest stacks that serve several machines."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envbuilder
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.machine.model import Gpu, Machine
from envbuilder.model.findings import errors_in
from envbuilder.model.versions import Driver, show
from envbuilder.selection.choose import select
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan
from envbuilder.selection.rules import judge
from tests.support.packages import NEWEST_RELEASE
from tests.support.properties import share_of_examples

CLUSTER = {"k80": ("K80", "470.82"), "v100": ("V100", "535.104"), "h100": ("H100", "580.159")}


def plan_for(names, catalog):
    targets = {name: envbuilder.describe([CLUSTER[name][0]], CLUSTER[name][1], "linux") for name in names}
    return make_plan(targets, Constraints(), catalog)


@functools.cache
def servable_machines():
    machines = [
        Machine(system, (Gpu("GPU", capability),), Driver.parse(driver))
        for capability in ((3, 7), (5, 0), (6, 1), (7, 5), (8, 6), (9, 0), (12, 0))
        for driver in ("418.99", "472.12", "536.99", "580.99")
        for system in ("linux", "windows")
    ]
    return [machine for machine in machines if select([machine], Constraints(), load_catalog()).best]


@pytest.mark.parametrize(("release", "newest"), [(None, (9, 0)), ("2.10", (8, 9)), ("1.15", (7, 5))])
def test_with_no_gpu_named_a_release_covers_what_it_can_of_the_default_range(catalog, release, newest):
    plan = make_plan({"default": Machine(os="linux")}, Constraints.parse(release), catalog)
    gpus = plan.groups[0].targets["default"].gpus
    assert (gpus[0].capability, gpus[-1].capability) == ((6, 0), newest)
    assert [item.code for item in plan.findings if f"6.0 to {show(newest)}" in item.message] == ["assumed-gpus"]


def test_machines_that_share_no_stack_are_split_into_the_fewest_groups(catalog):
    groups = {tuple(group.targets): group.stack.tensorflow for group in plan_for(CLUSTER, catalog).groups}
    assert groups == {("v100", "h100"): NEWEST_RELEASE, ("k80",): "2.11.1"}


def test_machines_that_can_share_a_stack_do(catalog):
    assert [group.stack.tensorflow for group in plan_for(["k80", "v100"], catalog).groups] == ["2.11.1"]


def test_the_machine_that_holds_another_back_is_named(catalog):
    (message,) = (f.message for f in plan_for(["k80", "v100"], catalog).findings if f.code == "target-holds-back")
    assert message.index("k80") < message.index("v100")


@pytest.mark.slow
@share_of_examples(0.2)
@given(data=st.data())
def test_any_servable_machines_are_each_covered_once_by_a_stack_that_runs(data):
    catalog = load_catalog()  # as an argument, hypothesis would print all of it
    machines = data.draw(st.lists(st.sampled_from(servable_machines()), min_size=2, max_size=6, unique=True))
    targets = {f"t{number}": machine for number, machine in enumerate(machines)}
    groups = make_plan(targets, Constraints(), catalog).groups
    assert sorted(name for group in groups for name in group.targets) == sorted(targets)
    for group in groups:
        for machine in group.targets.values():
            assert errors_in(judge(machine, group.stack.as_partial(), catalog)) == []
