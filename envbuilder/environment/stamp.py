"""The file by which make knows that an environment is installed."""

import os
from pathlib import Path

from envbuilder.environment.layout import OWN_FOLDER, WINDOWS


def write_stamp(path: Path, prefix: Path) -> None:
    """Make `path` a link to a new file in the environment, for make.

    The link leads through its own folder's full path, so it dangles once the environment or the project is gone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    is_plain_file = path.exists() and not path.is_symlink()
    if WINDOWS or is_plain_file:
        path.touch()
        return
    target = prefix / OWN_FOLDER / "stamp"
    target.touch()
    path.unlink(missing_ok=True)
    folder = path.parent.resolve()
    os.symlink(os.path.join(folder, os.path.relpath(target, folder)), path)
