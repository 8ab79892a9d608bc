"""Which modules stand for a package."""

import pytest

from envbuilder.verify.modules import main_modules

CASES = {
    "scikit-learn": ("sklearn/__init__.py sklearn/svm/__init__.py scikit_learn.libs/libgomp.so.1", "sklearn"),
    "six": ("six.py", "six"),
    "pyyaml": ("yaml/__init__.py _yaml/__init__.py", "yaml"),
    "matplotlib": ("matplotlib/__init__.py mpl_toolkits/mplot3d/__init__.py pylab.py", "matplotlib"),
    "protobuf": ("google/protobuf/__init__.py google/protobuf/internal/__init__.py", "google.protobuf"),
    "ruamel-yaml": ("ruamel/yaml/__init__.py", "ruamel.yaml"),
    "ujson": ("ujson.cpython-311-x86_64-linux-gnu.so", "ujson"),
    "on-windows": ("quick.cp311-win_amd64.pyd", "quick"),
    "careless": ("useful/__init__.py tests/__init__.py examples/__init__.py setup.py", "useful"),
    "tf-models-official": ("official/__init__.py orbit/__init__.py", "official orbit"),
    "a-program": ("../../../bin/program.py", ""),
    "a-library": ("nvidia/cublas/lib/libcublas.so.12 libplain.so", ""),
    "types-requests": ("requests-stubs/__init__.pyi", ""),
}


@pytest.mark.parametrize("name", CASES)
def test_the_modules_are_found_among_the_files(name):
    paths, modules = CASES[name]
    assert main_modules(name, paths.split()) == modules.split()
