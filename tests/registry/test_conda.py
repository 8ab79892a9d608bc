"""A conda channel that stalls, crawls, fails for a moment or is down."""

import pytest

from tests.support.registry import Registry
from tests.support.scenarios import scenario
from tests.support.user import LOCK


@scenario
def stalled(project, registry):
    registry.faults = {"repodata.json": ["stall"] * 99}
    return project("lock", "--json", env={"ENVBUILDER_HTTP_TIMEOUT": "0.25"}, status=1)


@pytest.mark.slow
def test_a_channel_that_stalls_is_named(stalled, registry):
    assert stalled.code == "network-failed" and registry.url in stalled.error


@pytest.mark.slow
def test_a_channel_that_stalls_is_given_up_after_two_attempts(stalled):
    assert len([path for path in stalled.requests if path.endswith("linux-64/repodata.json")]) <= 2


@pytest.mark.slow
def test_a_channel_that_is_only_slow_is_waited_for(project, registry):
    records = registry.records["linux-64"]
    model = next(iter(records.values()))
    records |= {f"filler-{n}-h0_0.tar.bz2": model | {"name": "filler", "version": str(n)} for n in range(3000)}
    registry.faults = {"repodata.json": ["trickle"] * 99}
    project("lock", env={"ENVBUILDER_HTTP_TIMEOUT": "1"})
    assert LOCK in project.tree()


@pytest.mark.slow
def test_a_channel_that_fails_for_a_moment_is_asked_again(project, registry):
    registry.faults = {"repodata.json": [503, 503]}
    project("lock")
    assert registry.faults == {"repodata.json": []} and LOCK in project.tree()


@pytest.mark.slow
def test_a_registry_that_is_down_is_a_fault_of_the_network(project):
    with Registry() as gone:
        project.variables |= gone.variables() | {"UV_HTTP_RETRIES": "0"}
    assert project("lock", "--json", status=1).code == "network-failed"
