"""Real TensorFlow from PyPI and conda-forge. Only the GPU is simulated, and it must never pass for real."""

import shutil
from pathlib import Path

import pytest

from tests.support import accepting
from tests.support.real import conda_programs


@pytest.fixture(scope="package")
def newest(from_wheel):
    """A user who has `created` the default environment."""
    user = from_wheel("newest")
    user.created = user("create", "tf-gpu", "--json")
    yield user
    user("remove")


@pytest.fixture(scope="package")
def classic(from_wheel):
    """A user who has `created` and exported TensorFlow 2.10, whose CUDA comes from conda."""
    user = from_wheel("classic")
    user.created = user("create", "tf-gpu", "--tf", "2.10", "--json")
    user("export")
    yield user
    user("remove")


@pytest.fixture(scope="package")
def tools(tmp_path_factory):
    prefix = conda_programs(tmp_path_factory.mktemp("tools") / "prefix", "conda", "micromamba", "actionlint")
    yield prefix / "bin"
    shutil.rmtree(prefix.parent)


@pytest.fixture(scope="package")
def accepting_driver(tmp_path_factory):
    folder = accepting.build(tmp_path_factory.mktemp("accepting"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def copy_of(from_wheel, request):
    """Gives another user with an install of someone's locks, to break, and that build's folder."""
    user = from_wheel(request.node.name.replace("[", "-").strip("]"))

    def make(original):
        original.copy_project(user.project)
        return user, Path(user.install().json["prefix"]).resolve()

    yield make
    user("remove")
