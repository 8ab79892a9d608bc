"""The newest release over the driver that accepts work: the harness gets through, and the product does not."""

import os
from unittest import mock

import pytest

import envbuilder
from envbuilder.commands.run import prepare_launch
from envbuilder.frameworks.tensorflow.probe import TensorFlowProbe
from envbuilder.frameworks.tensorflow.variables import defaults_under_wsl
from envbuilder.model.versions import numbers
from envbuilder.project.manifest import find_manifest
from tests.support import accepting
from tests.support.accepting.rehearsal import Scene, rehearse
from tests.support.simulator import H100, SMALL_BESIDE_LARGE

pytestmark = pytest.mark.real


def scene(*gpus, driver="580.65.06", **variables):
    return Scene(envbuilder.describe(gpus, driver, "linux"), variables)


# With the step at which each fails, if any.
QUICK = {
    "Ampere": (scene("8.6"), None),
    "Hopper": (scene("9.0", driver="555.42.02"), None),
    "Hopper under driver 550": (scene("9.0", driver="550.54.14"), "elementwise"),
    "Ampere under driver 525": (scene("8.6", driver="525.60.13"), "convolution"),
    "B300": (scene("10.3"), "elementwise"),
    "a virtual GPU": (scene("A10-24Q"), "convolution"),
    "NVML that crashes": (Scene(envbuilder.describe("8.6", "580.65.06")._replace(has_nvml=False)), "devices"),
}


def rehearsed(user, scenes, driver):
    with mock.patch.dict(os.environ, user.variables):
        installation = prepare_launch(find_manifest(user.project), "tf-gpu").installation
        return list(rehearse(installation, scenes, driver))


@pytest.fixture(scope="module")
def reports(newest, accepting_driver):
    return dict(zip(QUICK, rehearsed(newest, [scene for scene, _ in QUICK.values()], accepting_driver), strict=True))


@pytest.mark.quick
@pytest.mark.parametrize("name", QUICK)
def test_a_rehearsal_fails_just_where_the_rules_say_that_it_must(newest, reports, name):
    (machine, _), step = QUICK[name]
    assert next((failed.name for failed in reports[name].failed), None) == step, reports[name].log
    assert (envbuilder.check(machine, tf=newest.created.pins["tensorflow"]).exit_code == 1) == bool(step)


@pytest.mark.quick
def test_a_rehearsal_takes_every_step(reports):
    assert {step.name: step.status for step in reports["Ampere"].steps} == dict.fromkeys(
        TensorFlowProbe.STEPS, "passed"
    )


@pytest.mark.quick
def test_the_product_fails_over_this_driver_at_the_comparison(newest, copy_of, accepting_driver):
    user, _ = copy_of(newest)
    variables = accepting.variables(accepting_driver, numbers(newest.created.pins["cuda"])) | H100
    result = user("verify", "--json", env=variables, status=1)
    details = {step["name"]: step["detail"] for step in result.json["steps"] if step["status"] == "failed"}
    assert list(details) == ["convolution", "elementwise", "xla", "training", "allocation"]
    assert all("differs from NumPy's" in detail for detail in details.values()), details
    assert result.json["gpu_verified"] is False


@pytest.mark.parametrize(("fault", "step"), [("wsl-large", "allocation"), ("wsl-rdma", "convolution")])
def test_a_fault_of_wsls_driver_is_met_and_our_allocator_avoids_it(newest, accepting_driver, fault, step):
    remedy = defaults_under_wsl(numbers(newest.created.pins["tensorflow"]))
    scenes = [scene("8.9", SIM_FAULT=fault), scene("8.9", SIM_FAULT=fault, **remedy)]
    plain, remedied = rehearsed(newest, scenes, accepting_driver)
    assert plain.failed[0].name == step and not remedied.failed


@pytest.mark.parametrize(("order", "used"), [("1,0", "RTX 3060"), ("0,1", "Quadro K620")])
def test_tensorflow_ignores_a_small_gpu_only_if_it_comes_after_the_large_one(newest, accepting_driver, order, used):
    variables = accepting.variables(accepting_driver, numbers(newest.created.pins["cuda"])) | SMALL_BESIDE_LARGE
    code = "import tensorflow as tf; tf.constant(0)"
    said = newest("run", "--", "python", "-c", code, env=variables | {"CUDA_VISIBLE_DEVICES": order}).err
    (created,) = (line for line in said.splitlines() if "Created device" in line)
    assert used in created
