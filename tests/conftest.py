"""The opt-in suites, and the fixtures that tests in several folders share."""

import contextlib
import gc
import shutil
import sys
from pathlib import Path

import pytest

from envbuilder.frameworks.catalog import load_catalog
from tests.support import packages, properties, real, simulator, warm, working
from tests.support.registry import PYTHON, Registry
from tests.support.result import run_here
from tests.support.scenarios import Stage, quick_folder, scenario
from tests.support.user import MANIFEST, SHARED, clean_variables

OPT_IN = ("slow", "real", "windows", "cluster")


def pytest_addoption(parser):
    parser.addoption("--with", action="append", default=[], dest="have", choices=OPT_IN, help="run this suite too")
    parser.addoption("--cold", action="store_true", help="start a new interpreter for every command")


def pytest_configure(config):
    properties.configure(is_thorough="slow" in config.option.have)
    gc.set_threshold(100_000)  # collecting tests makes many objects and no garbage


def pytest_collection_finish():
    warm.import_envbuilder()  # hypothesis draws on the constants of what is imported, which must not vary
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    for item in items:
        for need in OPT_IN:
            if item.get_closest_marker(need) and need not in config.option.have:
                item.add_marker(pytest.mark.skip(f"run `make test-{need}`"))


# Commands in this process


@pytest.fixture(scope="session", autouse=True)
def _never_the_real_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.getbasetemp() / "own-home"
        patch.setenv("ENVBUILDER_HOME", str(home))
        patch.setenv("ENVBUILDER_INDEX_PYTORCH", str(home / "no-index"))  # so that no test asks the real one
        patch.delenv("COLUMNS", raising=False)
        yield home


@pytest.fixture(autouse=True)
def own_home(_never_the_real_home, tmp_path, monkeypatch):
    """envbuilder's home for code in this process. Each test starts without one, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    yield _never_the_real_home
    shutil.rmtree(_never_the_real_home, ignore_errors=True)


@pytest.fixture(scope="session")
def cli():
    return run_here


@pytest.fixture(scope="session")
def catalog():
    return load_catalog()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the shared cases are not beside this checkout")
    return SHARED


# Commands in processes of their own, with the simulated driver and the local registry


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """Variables that put the simulated driver in the real one's place."""
    if sys.platform != "linux":
        pytest.skip("Windows has its own simulated driver, in tests/windows")
    return {"LD_LIBRARY_PATH": str(simulator.build(tmp_path_factory.mktemp("driver")))}


@pytest.fixture(scope="session")
def standard_packages():
    if sys.platform != "linux":
        pytest.skip("the local channel's Python is for Linux")
    return packages.standard()


@pytest.fixture(scope="session")
def working_packages(standard_packages, tmp_path_factory):
    return working.working(standard_packages, tmp_path_factory.mktemp("working"))


@pytest.fixture(scope="session")
def _scratch(standard_packages):
    with quick_folder() as folder:
        yield Path(folder).resolve()


@pytest.fixture(scope="session")
def shared_bytecode(_scratch):
    """Variables with which all environments share their bytecode, so that NumPy is compiled once."""
    return {"PYTHONPYCACHEPREFIX": str(_scratch / "bytecode")}


@pytest.fixture(scope="session")
def _stage(request, standard_packages, _scratch):
    variables = clean_variables() | {"ENVBUILDER_HOME": str(_scratch / "now/user/home/store")}
    server = contextlib.nullcontext() if request.config.option.cold else warm.serving(variables)
    with Registry() as registry, server as address:
        yield Stage(_scratch, registry, standard_packages, address)


@pytest.fixture
def stage(_stage, request):
    _stage.clear(request.module.__name__)
    return _stage


@pytest.fixture
def registry(stage):
    return stage.registry


@pytest.fixture
def user(stage):
    return stage.user


@pytest.fixture
def new_user(stage):
    return stage.new_user


@scenario
def project(user):
    """A user whose manifest asks for the one Python that the local channel can install."""
    user.write(MANIFEST, f'[environments.tf-gpu]\npython = "{PYTHON}"\n')
    return user


@scenario
def locked(project):
    project("lock")
    return project


@scenario
def installed(project):
    project.create()
    return project


@scenario
def rebuilt(installed):
    """`installed`, with an earlier build beside the current one."""
    installed.install("--rebuild")
    return installed


@scenario
def placed(project):
    """`installed`, with `--prefix env` in the project."""
    project.create("--prefix", "env")
    return project


@scenario
def provable(project, registry, working_packages, shared_bytecode):
    """`project`, where the registry's TensorFlow passes verification."""
    registry.copy_from(working_packages)
    project.variables |= working.VARIABLES | shared_bytecode
    return project


@scenario
def verified(provable, driver):
    """An environment for any common GPU that has passed on an RTX 3060. `created` is what `create` answered."""
    provable.append(MANIFEST, 'targets = ["default"]\n')
    provable.created = provable("create", "--require-gpu", env=driver | simulator.AMPERE)
    return provable


# The real registries


@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory):
    """Makes users of the real registries, whose envbuilder is a wheel installed outside the checkout."""
    folder = tmp_path_factory.mktemp("real")
    command = real.installed_from(real.built_wheel(folder / "dist"), folder / "venv")
    yield lambda name: real.real_user(folder / name, command, folder / "cache")
    shutil.rmtree(folder)
