"""Real Windows Python under Wine. docs/windows.md says what this does and does not show."""

import json
import shutil

import pytest

from tests.support.binaries import tensorflow_files
from tests.support.user import MANIFEST
from tests.support.wine import AWKWARD, DEEP_HEADER, GTX_1650, Wine


@pytest.fixture(scope="package")
def wine(tmp_path_factory):
    started = Wine(tmp_path_factory.mktemp("wine"))
    with started.channel() as started.registry:
        yield started
    started.quietly("wineserver", "--kill")
    shutil.rmtree(started.folder, ignore_errors=True)


@pytest.fixture(scope="package")
def small(wine):
    """A user whose folder has a space and an accent, who has `created` a `build` with a stand-in TensorFlow."""
    content = tensorflow_files((50, 70, 75, 80), "64_112", (8, 1), "80") | {DEEP_HEADER: ""}
    content["tensorflow/python/_pywrap_tensorflow_internal.pyd"] = content.pop("tensorflow/libtensorflow_cc.so.2")
    wine.registry.add_wheel("tensorflow", "2.10.1", content=content)
    wine.registry.add_wheel("nvidia-cuda-nvcc-cu11", "11.8.89", content={"nvidia/cuda_nvcc/bin/ptxas.exe": "tool"})
    wine.registry.add_wheel("numpy", "1.26.4")
    wine.registry.add_wheel("setuptools", "70.0", content={"distutils-precedence.pth": ""})
    user = wine.user("José Núñez", GTX_1650 | wine.registry.variables())
    user.write(MANIFEST, f"[environments.tf-gpu.variables]\nAWKWARD = {json.dumps(AWKWARD)}\n")
    user.created = user.create()
    (user.build,) = user.builds()
    return user
