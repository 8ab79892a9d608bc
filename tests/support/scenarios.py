"""Run a series of commands once, and give each test its own copy of what they left.

A build holds its own path and a lock its registry's port. So all tests of a worker take turns on one stage, a folder
with a registry, and a scenario is put back exactly where it was recorded.

Putting files back gives them a new time of change, for which uv unpacks its cached wheels anew. Steps that need two
builds to share files must therefore make both.
"""

import copy
import functools
import inspect
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.files import copy_exactly
from tests.support.registry import Registry
from tests.support.user import User, clean_variables

_STATE = {"user", "new_user", "registry"}


def scenario(steps=None, *, params=None):
    """Make a fixture whose steps run only for the first test that needs them.

    The steps take fixtures, of which at most one is another scenario, and `param` if there are `params`. They write
    only below `user.folder` or through `new_user`. Every test gets what they returned. A test that also takes `user`
    or `registry`, or gets the user as that value, finds both as the steps left them, and may change them.
    """
    if steps is None:
        return functools.partial(scenario, params=params)

    def fixture(request, stage):
        param = request.param if params else None

        def run_steps():
            names = inspect.signature(steps).parameters
            return steps(*(param if name == "param" else request.getfixturevalue(name) for name in names))

        return stage.play((steps, param), run_steps, not _STATE.isdisjoint(request.fixturenames))

    fixture.__name__, fixture.__doc__ = steps.__name__, steps.__doc__
    return pytest.fixture(fixture, params=params, name=steps.__name__)


def quick_folder():
    """A temporary folder, in memory where there is room. Some disks take minutes to delete what the tests make."""
    memory = os.statvfs("/dev/shm") if os.access("/dev/shm", os.W_OK) else None
    is_usable = memory and memory.f_bavail * memory.f_frsize > 2**30 and not memory.f_flag & os.ST_NOEXEC
    return tempfile.TemporaryDirectory(prefix="envbuilder-tests-", dir="/dev/shm" if is_usable else None)


class _Recording(NamedTuple):
    value: object
    files: Path
    user: dict
    packages: Registry


class Stage:
    def __init__(self, folder, registry, packages, warm):
        self.folder, self.registry = folder / "now", registry
        self._packages, self._warm, self._recordings = packages, warm, {}
        self._numbers = itertools.count()

    def clear(self, module):
        """Leave one user with an empty home and project, and the standard registry, for a test of `module`."""
        for steps, param in list(self._recordings):
            if steps.__module__ != module and not steps.__module__.endswith("conftest"):
                shutil.rmtree(self._recordings.pop((steps, param)).files)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.registry.reset(self._packages)
        self.user = self.new_user("user")
        self._is_in_use, self._depth = False, 0

    def new_user(self, name, registry=None):
        registry = registry or self.registry
        variables = clean_variables() | registry.variables() | {"PIP_CONFIG_FILE": os.devnull}
        return User(self.folder / name, variables, warm=self._warm, registry=registry)

    def play(self, key, run_steps, wants_state):
        """Return the value of a scenario, by running its steps or from its recording."""
        assert not self._is_in_use, "a test can take only one scenario"
        if key not in self._recordings:
            self._depth += 1
            self._recordings[key] = self._record(run_steps())
            self._depth -= 1
        elif wants_state or self._depth or self._recordings[key].value is User:
            self._restore(self._recordings[key])
        self._is_in_use = True
        self.registry.requests.clear()
        value = self._recordings[key].value
        return self.user if value is User else value

    def _record(self, value):
        files = copy_exactly(self.folder, self.folder.with_name(str(next(self._numbers))))
        attributes = {name: copy.copy(held) for name, held in vars(self.user).items()}
        return _Recording(User if value is self.user else value, files, attributes, Registry(self.registry))

    def _restore(self, recording):
        shutil.rmtree(self.folder)
        copy_exactly(recording.files, self.folder)
        vars(self.user).update({name: copy.copy(held) for name, held in recording.user.items()})
        self.registry.reset(recording.packages)
