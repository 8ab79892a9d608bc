"""Give this process registry settings of a test's choosing, and no others."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
import tomlkit

from tests.support.files import write_files
from tests.support.user import clean_variables

_PLACES = {"HOME": "home", "XDG_CONFIG_HOME": "user", "APPDATA": "user", "PROGRAMDATA": "system"}


@contextlib.contextmanager
def configured(files, variables=None):
    """Write TOML files below a new folder, set variables, and give the project, which is `top/project` there.

    The user's settings are looked for in `user/`, and the system's in `system/`.
    """
    root = Path(tempfile.mkdtemp(dir=Path.cwd()))
    (root / "top/project").mkdir(parents=True)
    write_files(root, {name: tomlkit.dumps(table) for name, table in files.items()})
    own = {name: str(root / folder) for name, folder in _PLACES.items()}
    own |= {"XDG_CONFIG_DIRS": f"{root / 'empty'}:{root / 'system'}", "PIP_CONFIG_FILE": os.devnull}
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - set(clean_variables()) - {"ENVBUILDER_HOME"}:
            patch.delenv(name)
        for name, value in (own | (variables or {})).items():
            patch.setenv(name, value)
        yield root / "top/project"
