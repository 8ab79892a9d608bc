"""Each stack that together.toml records as run is installed and verified here, on the CPU."""

import pytest

from envbuilder.frameworks.together import joint_runs
from envbuilder.model.kinds import FLAGS
from tests.support.choosing import T4

pytestmark = pytest.mark.real

RUNS = {"-".join(versions.values()): versions for versions, _ in joint_runs()}


@pytest.mark.parametrize("name", RUNS)
def test_the_frameworks_compute_alone_and_in_one_process_in_both_orders(from_wheel, name):
    versions = RUNS[name]
    user = from_wheel(name)
    options = [word for framework, version in versions.items() for word in (FLAGS[framework], version)]
    try:
        created = user("create", *T4, *options, "--json")
    finally:
        user("remove", status=None)
    assert versions.items() <= created.pins.items()
    statuses = {step["name"]: step["status"] for step in created.json["steps"]}
    expected = [*(f"{framework}:convolution" for framework in versions), "together", "reversed"]
    assert [statuses[step] for step in expected] == ["passed"] * len(expected)
