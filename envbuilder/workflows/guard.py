"""Keep concurrent commands off each other's files, and put storage failures into words."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from envbuilder import files
from envbuilder.environment.store import project_id
from envbuilder.errors import AccessDeniedError, DiskFullError, FileError
from envbuilder.progress import Progress

_WINDOWS_DENIALS = (5, 32)  # access denied, sharing violation


def _has_working_folder() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return False
    return True


def _denial_hint(path: Path) -> str:
    """What to do about a path that may not be read or written."""
    owner = files.other_user_owning(path)
    if not (path.is_relative_to(files.shared_home()) or files.shared_home().is_relative_to(path)):
        return f"it belongs to {owner}" if owner else ""
    hint = "set ENVBUILDER_HOME to a folder that you can write to"
    return f"{hint}, or ask {owner} to open this one to your group (chmod g+rwxs)" if owner else hint


def file_error(error: OSError) -> FileError:
    """Our error for one of the system's. It names a path only if the system did."""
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
    is_above_home = where and files.shared_home().is_relative_to(where)
    return FileError(problem, where=where, hint="set ENVBUILDER_HOME to a folder" if is_above_home else "")


@contextlib.contextmanager
def storage_errors() -> Iterator[None]:
    """Raise the system's errors as ours, which is what callers of the API catch."""
    try:
        yield
    except OSError as error:
        raise file_error(error) from None


@contextlib.contextmanager
def _exclusive_if_possible(path: Path, what: str, progress: Progress) -> Iterator[None]:
    """`files.exclusive` for a command that frees space. Nobody holds a lock whose file cannot even be made."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(files.exclusive(path, what, progress))
        except OSError as error:
            if error.errno not in files.FULL_DISK:
                raise
        yield


def project_lock(
    root: Path, progress: Progress, to_free_space: bool = False
) -> contextlib.AbstractContextManager[None]:
    """Lock a project's manifest, its locks and all its environments."""
    lock = _exclusive_if_possible if to_free_space else files.exclusive
    return lock(files.home() / "locks" / f"{project_id(root)}.lock", str(root), progress)


@contextlib.contextmanager
def using_cache(progress: Progress) -> Iterator[None]:
    """Keep `clean` away from the cache. Any number of commands may do so at once."""
    files.require_utf8(files.cache(), "set ENVBUILDER_HOME or ENVBUILDER_CACHE to another folder")
    users = files.cache() / "users"
    own = users / f"{os.getpid()}-{threading.get_ident()}-{os.urandom(4).hex()}.lock"
    with contextlib.ExitStack() as stack:
        with files.exclusive(users / "gate", "the cache", progress):
            stack.callback(own.unlink, missing_ok=True)
            stack.enter_context(files.exclusive(own, "the cache"))
        yield


@contextlib.contextmanager
def owning_cache(progress: Progress) -> Iterator[None]:
    """Wait until no command uses the cache, and keep them all out."""
    users = files.cache() / "users"
    with _exclusive_if_possible(users / "gate", "the cache", progress):
        for other in users.glob("[0-9]*-*-*.lock"):
            with _exclusive_if_possible(other, "the cache", progress):
                pass
            with contextlib.suppress(OSError):
                other.unlink()
        yield


@contextlib.contextmanager
def working_in(root: Path, progress: Progress) -> Iterator[None]:
    """Take the cache and then the project. All commands keep that order, so two never wait for each other."""
    with storage_errors(), using_cache(progress), project_lock(root, progress):
        yield
