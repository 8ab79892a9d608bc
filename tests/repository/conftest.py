"""The home and the projects that release 1 left."""

import pytest

from tests.support import release
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario


@scenario
def stored(user, registry, working_packages, shared_bytecode):
    """A user of release 1's home, in the project `verified`. Its other projects lie beside that, in `folder`."""
    if PYTHON != release.PYTHON:
        pytest.skip(f"the frozen environments are for Python {release.PYTHON}")
    registry.copy_from(release.packages(working_packages))
    release.thaw(release.RELEASE_1, user.folder)
    user.project = user.folder / "verified"
    user.variables |= release.VARIABLES | shared_bytecode
    return user
