"""Real packages that choose the stack: each gets the release that uv alone would, and imports."""

import re
import sys

import pytest
from packaging.version import Version

from tests.support.choosing import lock_with
from tests.support.real import ON_THE_CPU, uv

pytestmark = pytest.mark.real

KERNEL = "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n"


@pytest.fixture
def someone(from_wheel, request):
    user = from_wheel(re.sub(r"\W+", "-", request.node.name))
    user.write("envbuilder.toml", "")
    yield user
    user("remove", status=None)


def version_by_uv_alone(user, package, python):
    wanted = user.write("alone.in", package)
    answer = uv("pip", "compile", "--quiet", wanted, f"--python={sys.executable}", f"--python-version={python}")
    return re.search(rf"(?m)^{package}==(\S+)", answer)[1]


@pytest.mark.quick
def test_a_package_that_needs_an_old_release_gets_it_and_is_named(someone):
    locked = lock_with(someone, "spleeter==2.4.2")
    assert (locked.pins["tensorflow"], locked.pins["python"]) == ("2.12.1", "3.11")
    assert "spleeter" in locked.finding("package-holds-back")["message"]


@pytest.mark.parametrize("package", ["spleeter", "tf-models-official", "gpflow", "stardist"])
def test_a_package_is_installed_at_its_newest_release_and_imports(someone, package):
    locked = lock_with(someone, package)
    alone = version_by_uv_alone(someone, package, locked.pins["python"])
    assert Version(locked.versions[package]) >= Version(alone)
    assert someone("create", "--json").steps == ON_THE_CPU | {"imports": "passed"}


def test_an_old_source_package_is_built_by_its_own_python_from_a_portable_lock(someone):
    lock_with(someone, "absl-py==0.9.0", options=["--tf", "1.15", "--as-of", "2020-04-10", "--portable"])
    assert someone("create", "--json").steps["imports"] == "passed"


def test_nvcc_is_of_the_stack_s_cuda_and_compiles(someone):
    cuda = lock_with(someone, "conda:cuda-nvcc").pins["cuda"]
    assert someone("create", "--json").steps["libraries"] == "passed"
    assert f"release {cuda}," in someone("run", "--", "nvcc", "--version").out
    someone("run", "--", "nvcc", "-arch=sm_75", "-c", someone.write("twice.cu", KERNEL))
    assert (someone.project / "twice.o").exists()
    assert someone("doctor", "--env", "tf-gpu", "--json", status=None).codes("warning") == []
