"""Put the system's file errors into words that a user can act on."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from envbuilder.model.errors import AccessDeniedError, DiskFullError, FileError
from envbuilder.system import files

_WINDOWS_DENIALS = (5, 32)  # access denied, sharing violation


def _has_working_folder() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return False
    return True


def _denial_hint(path: Path) -> str:
    """Return what to do about a path that may not be read or written."""
    owner = files.other_user_owning(path)
    home = files.shared_home()
    concerns_home = path.is_relative_to(home) or home.is_relative_to(path)
    if not concerns_home:
        return f"it belongs to {owner}" if owner else ""
    hint = "set ENVBUILDER_HOME to a folder that you can write to"
    if owner:
        hint += f", or ask {owner} to open this one to your group (chmod g+rwxs)"
    return hint


def file_error(error: OSError) -> FileError:
    """Return our error for one of the system's. It names a path only if the system did."""
    problem = error.strerror or str(error)
    where = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | Path) else ""
    if isinstance(error, FileNotFoundError) and not _has_working_folder():
        return FileError("the working folder has been deleted", hint="change to a folder that exists")
    if error.errno in files.FULL_DISK:
        return DiskFullError(f"the disk or quota is full ({problem})", where=where)
    if getattr(error, "winerror", None) in _WINDOWS_DENIALS:
        hint = "close the programs that use it (Python, notebooks, terminals), then run this again"
        return AccessDeniedError("is in use, or access is denied", where=where, hint=hint)
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return AccessDeniedError(problem, where=where, hint=_denial_hint(Path(where)) if where else "")
    if where and files.shared_home().is_relative_to(where):
        return FileError(problem, where=where, hint="set ENVBUILDER_HOME to a folder")
    return FileError(problem, where=where)


@contextlib.contextmanager
def storage_errors() -> Iterator[None]:
    """Raise the system's errors as ours, which is what callers of the API catch."""
    try:
        yield
    except OSError as error:
        raise file_error(error) from None
