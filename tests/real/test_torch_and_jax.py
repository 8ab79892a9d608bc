"""Real PyTorch and JAX, alone and beside TensorFlow: each passes on the CPU, and never over a simulated driver.

Only one environment is on the disk at a time.
"""

import os
from typing import NamedTuple
from unittest import mock

import pytest

import envbuilder
from envbuilder.commands.run import prepare_launch
from envbuilder.model.kinds import FLAGS, FRAMEWORKS
from envbuilder.project.manifest import find_manifest
from tests.support import working
from tests.support.accepting.rehearsal import Scene, rehearse, under_the_driver
from tests.support.real import sh, uv
from tests.support.simulator import H100, K80, PASCAL

pytestmark = pytest.mark.real

FILES_IN_USE = """
import {framework}
{first_use}
print([line.split()[-1] for line in open("/proc/self/maps") if "/system-cuda/" in line])
"""
FIRST_USE = {
    "torch": "torch.backends.cudnn.version(); torch.optim.Adam([torch.zeros(1)])",
    "jax": "jax.config.update('jax_platforms', 'cpu'); jax.devices()",
}
KERAS_MODEL = """
import keras, numpy
keras.utils.set_random_seed(0)
images = numpy.random.rand(64, 8, 8, 1).astype("float32")
layers = [keras.Input((8, 8, 1)), keras.layers.Conv2D(4, 3), keras.layers.Flatten(), keras.layers.Dense(1)]
model = keras.Sequential(layers)
model.compile(keras.optimizers.Adam(0.01), "mse")
losses = model.fit(images, images.mean(axis=(1, 2)), epochs=10, verbose=0).history["loss"]
print(keras.backend.backend(), losses[-1] < losses[0] / 2)
"""
# The oldest driver of CUDA 13 knows them all but Kepler.
REHEARSED = [("3.7", "470.82.01")] + [
    (gpu, "580.65.06")
    for gpu in ("5.2", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "10.3", "12.0", "12.1")
]
REHEARSED += [("8.6", "470.82.01"), ("8.6", "535.104.05")]


class Case(NamedTuple):
    framework: str
    machine: dict[str, str]  # the simulated driver's variables
    pins: dict[str, str]  # how each starts; the newest release is the catalogue's


CASES = {
    "newest-torch": Case("torch", H100, {"cuda": "13."}),
    "torch-1080-ti": Case("torch", PASCAL, {"torch": "2.7.1", "cuda": "12.6"}),
    "torch-k80": Case("torch", K80, {"torch": "2.0.1", "cuda": "11.7"}),
    "jax-1080-ti": Case("jax", PASCAL, {"cuda": "12.", "cudnn": "9.10.2"}),
}


def described(machine):
    return ["--gpu", machine["SIM_GPUS"].partition(":")[0], "--driver", machine["SIM_DRIVER"]]


def installation_of(user):
    with mock.patch.dict(os.environ, user.variables):
        return prepare_launch(find_manifest(user.project), "tf-gpu").installation


def statuses_on_the_cpu(steps):
    return {name: "skipped" if name.endswith(("devices", "allocation")) else "passed" for name in steps}


def failures(result):
    return {step["name"]: step["detail"] for step in result.json["steps"] if step["status"] == "failed"}


@pytest.fixture(scope="class", params=CASES)
def alone(request, from_wheel):
    """A user who has `created` the environment of a `case`."""
    user = from_wheel(request.param)
    user.case = CASES[request.param]
    user.created = user("create", "tf-gpu", "--framework", user.case.framework, *described(user.case.machine), "--json")
    yield user
    user("remove")


class TestAlone:
    def test_it_gets_the_right_release_and_no_tensorflow(self, alone, catalog):
        framework, _, wanted = alone.case
        wanted = {framework: catalog.of(framework).builds[0].version} | wanted
        assert {name: alone.created.pins[name][: len(start)] for name, start in wanted.items()} == wanted
        assert alone.created.pins["tensorflow"] is None and not list(alone.site_packages().glob("tensorflow*"))

    def test_it_passes_on_the_cpu_and_claims_no_gpu(self, alone):
        steps = alone.created.steps
        assert steps == statuses_on_the_cpu(steps) and {"libraries", "convolution", "training"} <= set(steps)
        assert alone.created.json["gpu_verified"] is False

    @pytest.mark.parametrize("how", ["run", "directly"])
    def test_a_system_cuda_does_not_win(self, alone, tmp_path, how):
        system = tmp_path / "system-cuda"
        system.mkdir()
        empty = working.library_with_version("other", "1.0.0", tmp_path)
        for library in alone.site_packages().glob("nvidia/*/lib/lib*.so*"):
            (system / library.name).write_bytes(empty)
        code = FILES_IN_USE.format(framework=alone.case.framework, first_use=FIRST_USE[alone.case.framework])
        variables = {"LD_LIBRARY_PATH": str(system)}
        if how == "run":
            assert alone.python(code, env=variables) == "[]"
        else:
            assert sh(alone.project / ".venv/bin/python", "-c", code, env=variables).strip() == "[]"

    def test_it_fails_over_the_driver_that_only_lists(self, alone, driver):
        result = alone("verify", "--env", alone.prefix(), "--json", env=driver | alone.case.machine, status=1)
        # cuDNN 8.5 wants more of a driver than this one has, and ends the process.
        assert list(failures(result)) in (["devices"], ["libraries"]) and not result.json["gpu_verified"]

    def test_it_fails_over_the_driver_that_accepts_work(self, alone, accepting_driver):
        variables = under_the_driver(accepting_driver, installation_of(alone).generation) | alone.case.machine
        result = alone("verify", "--env", alone.prefix(), "--json", env=variables, status=1)
        failed = failures(result)
        if alone.case.framework == "jax":
            assert failed["devices"].startswith("JAX fell back to the CPU: it looks for /dev/nvidia0")
        else:
            assert list(failed) == ["convolution", "elementwise", "training", "allocation"]
            assert all("NumPy's" in detail or "NaN" in detail for detail in failed.values()), failed
        assert not result.json["gpu_verified"]

    def test_a_rehearsal_fails_just_where_the_rules_say_that_it_must(self, alone, accepting_driver, cli):
        pins, framework = alone.created.pins, alone.case.framework
        stack = [FLAGS[framework], pins[framework], "--cuda", pins["cuda"], "--cudnn", pins["cudnn"]]
        scenes = [Scene(envbuilder.describe(gpu, version, "linux")) for gpu, version in REHEARSED]
        with mock.patch.dict(os.environ, alone.variables):
            reports = list(rehearse(installation_of(alone), scenes, accepting_driver))
        refused = [
            (gpu, version)
            for gpu, version in REHEARSED
            if cli("check", *stack, "--gpu", gpu, "--driver", version, "--os", "linux", status=None).status == 1
        ]
        failed = {
            machine: report.failed[0] for machine, report in zip(REHEARSED, reports, strict=True) if report.failed
        }
        assert list(failed) == refused, "\n".join([*map(str, failed.items()), f"refused: {refused}"])


@pytest.fixture(scope="class")
def together(from_wheel):
    """A user who has `created` all three for an H100."""
    user = from_wheel("together")
    frameworks = [word for framework in FRAMEWORKS for word in ("--framework", framework)]
    user.created = user("create", "tf-gpu", *frameworks, *described(H100), "--json")
    yield user
    user("remove")


class TestTogether:
    def test_each_passes_alone_and_all_in_both_orders(self, together):
        steps = together.created.steps
        assert steps == statuses_on_the_cpu(steps)
        assert {*(f"{framework}:convolution" for framework in FRAMEWORKS), "together", "reversed"} <= set(steps)

    @pytest.mark.parametrize("framework", FRAMEWORKS)
    def test_keras_trains_a_model_on_each_back_end(self, together, framework):
        assert together.python(KERAS_MODEL, env={"KERAS_BACKEND": framework}) == f"{framework} True"

    def test_they_fail_over_a_simulated_driver(self, together, driver):
        result = together("verify", "--env", together.prefix(), "--json", env=driver | H100, status=1)
        assert {name.partition(":")[0] for name in failures(result)} == set(FRAMEWORKS)

    def test_a_triton_that_crashes_after_tensorflow_is_caught(self, together, tmp_path):
        prefix = together.prefix()
        uv("pip", "install", "--quiet", "--no-deps", "--python", prefix, "--target", tmp_path, "triton==3.7.1")
        variables = {"PYTHONPATH": str(tmp_path)}
        result = together("verify", "--env", prefix, "--allow-no-gpu", "--json", env=variables, status=1)
        assert failures(result)["together"].startswith("with TensorFlow, then PyTorch, then JAX, at PyTorch's training")
        assert "triton" in result.finding("frameworks-clash")["message"]
