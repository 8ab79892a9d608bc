"""Each GPU is verified in a process of its own, here and through a command prefix, and a busy one is skipped."""

import json

import pytest

from envbuilder.frameworks.tensorflow.verification import must_pass_optional_step
from envbuilder.model.stack import PartialStack
from tests.support.marks import first_by_default
from tests.support.scenarios import scenario
from tests.support.simulator import AMPERE, SMALL_BESIDE_LARGE, TWO_GPUS, WRONG_ON_AMPERE
from tests.support.user import MANIFEST

PLACES = {"here": (), "through a prefix": ("--via", "env")}
FIRST_IS_BUSY = {
    "held": {"SIM_BUSY": "0:46"},
    "held under an old driver": {"SIM_BUSY": "0:101", "SIM_MODE": "3"},
    "full": {"SIM_BUSY": "0:2"},
    "nearly full": {"SIM_USER": "1:12000"},
}
BOTH_BUSY = TWO_GPUS | {"SIM_BUSY": "0:46;1:2"}


def detail_of(result, step):
    return next(each["detail"] for each in result.json["steps"] if each["name"] == step)


@pytest.fixture(params=PLACES)
def verify(request, verified, driver):
    return lambda env, status=0: verified("verify", "--json", *PLACES[request.param], env=driver | env, status=status)


@pytest.mark.parametrize("how", first_by_default(1, FIRST_IS_BUSY))
def test_a_busy_gpu_is_skipped_with_a_warning_and_the_other_is_verified(verify, how):
    result = verify(TWO_GPUS | FIRST_IS_BUSY[how])
    assert result.json["gpu_verified"] and detail_of(result, "convolution") == "matches NumPy on GPU:1"
    assert result.finding("gpu-busy")["message"].startswith("GPU:0 (NVIDIA GeForce RTX 3060)")


def test_with_every_gpu_busy_the_checks_run_on_the_cpu(verify):
    result = verify(BOTH_BUSY, status=3)
    assert result.codes("warning") == ["gpu-busy", "gpu-busy", "gpu-not-verified"]
    assert detail_of(result, "convolution") == "matches NumPy on the CPU"


def test_a_failure_names_its_gpu_in_the_order_that_the_user_chose(verify):
    result = verify(TWO_GPUS | WRONG_ON_AMPERE | {"CUDA_VISIBLE_DEVICES": "1,0"}, status=1)
    assert detail_of(result, "convolution").startswith("GPU:1: the convolution differs")
    assert detail_of(result, "elementwise") == "matches NumPy on GPU:0, GPU:1"


def test_a_gpu_that_tensorflow_would_ignore_is_not_tried(verified, driver):
    result = verified("verify", "--json", env=driver | SMALL_BESIDE_LARGE | {"STAND_IN_WRONG_ON": "K620"})
    assert detail_of(result, "devices") == "TensorFlow lists NVIDIA GeForce RTX 3060"


@pytest.mark.parametrize(("order", "warnings"), [("1,0", []), ("0,1", ["gpu-passed-over"])])
def test_such_a_gpu_is_warned_of_if_it_comes_first(verified, driver, order, warnings):
    result = verified("verify", "--json", env=driver | SMALL_BESIDE_LARGE | {"CUDA_VISIBLE_DEVICES": order})
    assert result.codes("warning") == warnings


def test_a_gpu_that_gives_no_context_for_another_reason_has_failed(verified, driver):
    verified("verify", env=driver | TWO_GPUS | {"SIM_BUSY": "0:999"}, status=1)


def test_a_gpu_that_the_manifest_leaves_out_is_not_tried(provable, driver):
    provable.append(MANIFEST, '[environments.tf-gpu.variables]\nCUDA_VISIBLE_DEVICES = "1"\n')
    result = provable("create", "--json", env=driver | TWO_GPUS | WRONG_ON_AMPERE)
    assert detail_of(result, "devices") == "TensorFlow lists Tesla T4"


def test_a_build_is_not_published_while_the_gpu_that_it_failed_on_is_busy(provable, driver):
    provable("create", env=driver | TWO_GPUS | WRONG_ON_AMPERE, status=1)
    provable("verify", env=driver | TWO_GPUS | FIRST_IS_BUSY["held"], status=3)
    provable("run", "--", "true", status=1)


def test_a_stored_pass_without_xla_is_verified_again(verified, driver):
    (proof,) = verified.prefix().glob(".envbuilder/proofs/*.json")
    stored = json.loads(proof.read_text())
    stored["steps"] = [step | {"status": "warning"} if step["name"] == "xla" else step for step in stored["steps"]]
    proof.write_text(json.dumps(stored))
    assert verified("install", "--json", env=driver | AMPERE).steps["xla"] == "passed"


@scenario
def created_while_busy(provable, driver):
    return provable("create", "--json", env=driver | BOTH_BUSY)


def test_with_every_gpu_busy_the_environment_is_published_and_not_verified(created_while_busy, user):
    assert created_while_busy.json["gpu_verified"] is False and user.can_import()


def test_a_gpu_that_was_busy_is_verified_by_the_next_install(created_while_busy, user, driver):
    assert user("install", "--json", env=driver | TWO_GPUS).json["gpu_verified"] is True


def test_a_gpu_that_was_skipped_gets_no_proof_from_its_neighbour(created_while_busy, user, driver):
    user("install", env=driver | TWO_GPUS | FIRST_IS_BUSY["held"])
    user("install", env=driver | TWO_GPUS | WRONG_ON_AMPERE, status=1)


def test_a_pass_includes_training_and_a_large_allocation(verified, driver):
    steps = verified("verify", "--json", env=driver | AMPERE).steps
    assert [steps[name] for name in ("training", "allocation")] == ["passed", "passed"]


@pytest.mark.parametrize(
    ("fault", "step", "status", "exit_code"),
    [
        ({"STAND_IN_KERAS": "idle"}, "training", "failed", 1),
        ({"STAND_IN_KERAS": "missing"}, "training", "warning", 0),
        ({"STAND_IN_LARGEST": str(2**32 - 1)}, "allocation", "failed", 1),
        ({"STAND_IN_LARGEST": "0", "SIM_USER": "1:7000"}, "allocation", "skipped", 0),
    ],
)
def test_what_users_do_next_can_fail(verified, driver, fault, step, status, exit_code):
    assert verified("verify", "--json", env=driver | AMPERE | fault, status=exit_code).steps[step] == status


@pytest.mark.parametrize(("release", "is_needed"), [("2.10.1", False), ("2.11.1", True), ("2.14.1", True)])
def test_xla_must_work_wherever_keras_trains_with_it(release, is_needed):
    assert must_pass_optional_step(PartialStack(release), has_ptxas=True) == is_needed
