import os
import shutil
import sys

import pytest

from envbuilder.catalog.loader import load
from envbuilder.cli.main import run
from tests.support import real, simulator, working
from tests.support import registry as registries
from tests.support.user import SHARED, Result, User, clean_variables

OPT_IN = ("slow", "real", "windows", "cluster")


def pytest_addoption(parser):
    parser.addoption("--with", action="append", default=[], dest="have", choices=OPT_IN)


def pytest_collection_modifyitems(config, items):
    for item in items:
        for need in OPT_IN:
            if item.get_closest_marker(need) and need not in config.option.have:
                item.add_marker(pytest.mark.skip(f"run `make test-{need}`"))


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVBUILDER_HOME", str(tmp_path / "own-home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def catalog():
    return load()


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the shared cases are not beside this checkout")
    return SHARED


@pytest.fixture
def cli(capsys):
    """The command in this process: quick, for those that start no child."""

    def call(*arguments, status=0):
        result = Result(run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert status in (None, result.status), result.text
        return result

    return call


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """Variables that put the simulated driver in the real one's place."""
    if sys.platform != "linux":
        pytest.skip("Windows has its own simulated driver, in test_windows.py")
    return {"LD_LIBRARY_PATH": str(simulator.build(tmp_path_factory.mktemp("driver")))}


@pytest.fixture(scope="session")
def standard_packages():
    if sys.platform != "linux":
        pytest.skip("the local channel's Python is for Linux")
    return registries.standard()


@pytest.fixture
def registry(standard_packages):
    served = registries.Registry().copy_from(standard_packages).start()
    yield served
    served.stop()


@pytest.fixture(scope="session")
def working_packages(standard_packages, tmp_path_factory):
    return working.working(standard_packages, tmp_path_factory.mktemp("working"))


@pytest.fixture
def new_user(tmp_path, registry):
    def make(name="user", served=registry):
        return User(tmp_path / name, clean_variables() | served.variables() | {"PIP_CONFIG_FILE": os.devnull})

    return make


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def project(user):
    """A user whose manifest asks for the one Python that the local channel can install."""
    user.write("envbuilder.toml", f'[environments.tf-gpu]\npython = "{registries.PYTHON}"\n')
    return user


@pytest.fixture
def provable(project, registry, working_packages):
    """`project`, where the registry's TensorFlow passes verification."""
    registry.copy_from(working_packages)
    project.variables |= working.VARIABLES
    return project


@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory):
    """Makes users of the real registries, whose envbuilder is a wheel installed outside the checkout."""
    folder = tmp_path_factory.mktemp("real")
    command = real.installed_from(real.built_wheel(folder / "dist"), folder / "venv")
    yield lambda name: real.real_user(folder / name, command, folder / "cache")
    shutil.rmtree(folder)


@pytest.fixture
def locked(project, registry):
    project("lock")
    registry.requests.clear()
    return project


@pytest.fixture
def installed(project):
    project("create", "--no-verify")
    return project
