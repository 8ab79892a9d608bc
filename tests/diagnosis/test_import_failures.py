"""Why a package does not import, and its cure."""

import pytest

from envbuilder.diagnosis.import_failures import FailedImport, explain_import, known_failures
from envbuilder.model.codes import CODES
from envbuilder.model.kinds import FRAMEWORKS
from envbuilder.model.stack import PartialStack

OLD = PartialStack("2.10.1", (3, 10), (11, 2), (8, 1))
NEW = PartialStack("2.22.0", (3, 13), (12, 9), (9, 10))
TORCH = PartialStack(python=(3, 12), cuda=(12, 6), torch="2.7.1")
JAX = PartialStack(python=(3, 12), cuda=(12, 9), jax="0.6.2")
NO_LIBRARY = "ImportError: {}: cannot open shared object file: No such file or directory"
THROUGH_HUB = 'File "/env/site-packages/tensorflow_hub/__init__.py"\nModuleNotFoundError'

# The stack; what is installed, the failing package first; its error; the missing module; and words of the fix.
CASES = {
    "too new": (OLD, "tensorflow-probability=0.25.0", "ImportError", "", '"tensorflow-probability<0.19"'),
    "ruled out": (NEW, "tensorflow-addons=0.23.0", "ModuleNotFoundError", "keras.src.engine", "--tf"),
    "needs another": (NEW, "keras-hub=0.25.0 keras=3.16.0", "ImportError", "", '"keras<3.16"'),
    "through a companion": (NEW, "own=1 tensorflow-hub=0.16.1", THROUGH_HUB, "pkg_resources", '"setuptools<82"'),
    "another cuda": (OLD, "onnxruntime-gpu=1.20.0", "ImportError", "", '"onnxruntime-gpu<1.19"'),
    "transformers": (NEW, "transformers=5.0", "cannot import name 'TFAutoModel' from 'transformers'", "", "<5"),
    "tensorflow 1": (NEW, "own=1", "No module named 'tensorflow.contrib'", "tensorflow.contrib", "--tf 1.15"),
    "old numpy": (OLD, "own=1", "AttributeError: module 'numpy' has no attribute 'float'.", "", '"numpy<1.24"'),
    "old python": (NEW, "own=1", "No module named 'imp'", "imp", "--python 3.11"),
    "undeclared": (NEW, "own=1", "No module named 'yaml'", "yaml", 'envbuilder add --env work "pyyaml"'),
    "system library": (NEW, "own=1", NO_LIBRARY.format("libgomp.so.1"), "", "apt-get install libgomp1"),
    "cuda library": (NEW, "own=1", NO_LIBRARY.format("libcudart.so.13"), "", "CUDA 12.9"),
    "for another torch": (TORCH, "own=1", "_C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi", "", "--torch"),
    "for another jax": (JAX, "own=1", "module 'jax.random' has no attribute 'KeyArray'", "", "this JAX"),
    "no tensorflow": (TORCH, "own=1", "", "tensorflow", "--framework tensorflow --framework torch"),
    "unknown beside torch": (TORCH, "own=1", "No module named 'keras.engine'", "keras.engine", "PyTorch 2.7.1 is of"),
    "unknown": (OLD, "own=1", "ValueError: odd", "", "--as-of"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_fix_suits_the_failure(catalog, case):
    stack, installed, text, missing, words = CASES[case]
    versions = dict(each.split("=") for each in installed.split())
    failed = FailedImport(next(iter(versions)), text, missing, "work", stack, versions, catalog)
    assert words in explain_import(failed).fix


def test_every_known_failure_has_a_cause_and_a_fix_that_can_be_filled_in():
    causes = {meaning.cause for meaning in CODES.values()}
    for row in known_failures(*FRAMEWORKS):
        assert row["cause"] in causes and "envbuilder" in row["fix"].format(add="envbuilder", create="envbuilder")
