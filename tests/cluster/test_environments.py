"""Real TensorFlow, built on the login node and used and verified on the others."""

from pathlib import Path

import pytest

from tests.support.packages import NEWEST_RELEASE
from tests.support.user import MANIFEST

pytestmark = pytest.mark.cluster

SHOW_VERSION = "from importlib.metadata import version; print(version('tensorflow'))"


@pytest.fixture(scope="module")
def built(login):
    """`login`, with every group installed. `parts` is what `install` said of each."""
    login("lock")
    login.parts = list(login("install", "--json").json["parts"].values())
    login("export")
    yield login
    login("remove")


def test_every_group_is_installed(built):
    assert {part["pins"]["tensorflow"] for part in built.parts} == {NEWEST_RELEASE, "2.11.1"}


@pytest.mark.parametrize(("kind", "version"), [("k80", "2.11.1"), ("h100", NEWEST_RELEASE)])
def test_a_job_gets_its_own_group_and_writes_into_none(cluster, built, kind, version):
    def files():
        return [sorted(Path(part["prefix"]).resolve().rglob("*")) for part in built.parts]

    before, variables = files(), built.variables | {"ENVBUILDER": str(built.command[0])}
    submit = ["sbatch", "--wait", f"--gres=gpu:{kind}:1", "-o", "job.out", "export/tf-gpu/job.sbatch"]
    cluster(*submit, "python", "-c", SHOW_VERSION, cwd=built.project, env=variables)
    assert (built.read("job.out").strip(), files()) == (version, before)


@pytest.fixture(scope="module")
def across(cluster, built):
    """`verify --slurm`. `nodes` are those that ran a job for it."""
    cluster.jobs_run()
    result = built("verify", "--slurm", "--json", status=1)
    result.nodes = cluster.jobs_run()
    return result


def test_each_kind_of_node_that_answers_lists_its_gpu_and_fails_to_compute(across):
    table = {name: [step["status"] for step in part["steps"][:4]] for name, part in across.json["parts"].items()}
    listed, untried = ["passed", "passed", "passed", "failed"], ["skipped"] * 4
    assert table == {"k80": listed, "v100": listed, "h100": listed, "rtx": untried, "a100": untried}
    assert not across.json["gpu_verified"]


def test_a_node_is_verified_with_its_own_group(across):
    assert across.json["parts"]["k80"]["pins"]["tensorflow"] == "2.11.1"


def test_each_kind_of_trouble_is_named(across):
    assert {"driver-hung", "node-unavailable", "step-failed"} <= set(across.codes())


def test_one_node_of_each_kind_is_detected_and_then_verified(across):
    assert across.nodes == ["h1", "h1", "hung", "k1", "k1", "v1", "v1"]


def test_a_person_is_shown_a_table_of_nodes_and_steps(built):
    table = built("verify", "--slurm", "-p", "old", status=1).out.split("\n\n")[1]
    header, row = table.splitlines()
    assert (header.split()[3:5], row.split()[:2]) == (["devices", "convolution"], ["k80", "2.11.1"])


@pytest.fixture(scope="module")
def laptop(cluster, from_wheel):
    """Someone who has `created` an environment for the machine behind ssh."""
    user = from_wheel("laptop")
    user.variables |= cluster.variables
    user.created = user("create", "--via", cluster.ssh, "--json", status=1)
    yield user
    user("remove")


def test_an_environment_is_created_here_and_verified_there(laptop):
    assert (laptop.created.steps["devices"], laptop.created.steps["convolution"]) == ("passed", "failed")


def test_the_machine_there_becomes_the_target(laptop):
    assert "[targets.v100-sxm2-32gb]" in laptop.read(MANIFEST)


def test_a_node_that_cannot_see_the_environment_is_named(laptop):
    hidden = f"srun --gres=gpu:v100:1 unshare --mount sh -c 'mount -t tmpfs none {laptop.store}; \"$@\"' -"
    assert laptop("verify", "--via", hidden, "--json", status=3).codes() == ["prefix-not-shared"]
