"""Real TensorFlow in a Python that is started as an editor starts it, over the simulated drivers."""

import contextlib
import os
from unittest import mock

import pytest

import envbuilder
from envbuilder.commands.run import prepare_launch
from envbuilder.environment.layout import HOOK_CALL
from envbuilder.project.manifest import find_manifest
from tests.support.accepting.rehearsal import Scene, rehearse
from tests.support.real import sh
from tests.support.simulator import V100

pytestmark = pytest.mark.real

LIST_GPUS = """
import os, tensorflow as tf
print(len(tf.config.experimental.list_physical_devices("GPU")), os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH"))
"""
# These two find by themselves the libraries that listing needs. Without the hook, 2.22 fails when it compiles.
LISTING_UNAIDED = ("1.15", "2.22")


@pytest.fixture(scope="module", params=["1.15", "2.10", "2.21", "2.22"])
def built(from_wheel, request):
    """A user who has created that release. Only one is on the disk at a time."""
    user = from_wheel(f"direct-{request.param}")
    user.release = request.param
    user.create("tf-gpu", "--tf", request.param, "--gpu", "V100", "--driver", "580.65.06")
    yield user
    user("remove")


def bare(user):
    return {"HOME": str(user.home), "PATH": os.defpath}


@contextlib.contextmanager
def without_hook(user):
    call = user.site_packages() / HOOK_CALL
    aside = call.rename(user.folder / HOOK_CALL)
    try:
        yield
    finally:
        aside.rename(call)


def gpus_and_variable(user, driver):
    return sh(user.project / ".venv/bin/python", "-c", LIST_GPUS, env=bare(user) | driver | V100).split()


def rehearsed(user, driver):
    with mock.patch.dict(os.environ, user.variables):
        installation = prepare_launch(find_manifest(user.project), "tf-gpu").installation
    scene = Scene(envbuilder.describe("7.0", "580.65.06", "linux"))
    (report,) = rehearse(installation, [scene], driver, unactivated=bare(user))
    return report


def test_it_lists_the_gpu_and_leaves_no_drift(built, driver):
    assert gpus_and_variable(built, driver) == ["1", "true"]
    assert built.warning_of_run().err == ""
    with without_hook(built):
        assert gpus_and_variable(built, driver) == ["1" if built.release in LISTING_UNAIDED else "0", "None"]


def test_it_compiles_with_the_environments_ptxas(built, accepting_driver):
    if built.release == "1.15":
        pytest.skip("the driver that accepts work serves releases from 2.4")
    report = rehearsed(built, accepting_driver)
    assert {step.status for step in report.steps} == {"passed"}, report.log
    with without_hook(built):
        assert "libraries" in [step.name for step in rehearsed(built, accepting_driver).failed]
