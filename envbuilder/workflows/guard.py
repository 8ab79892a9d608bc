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
from envbuilder.errors import EnvbuilderError
from envbuilder.progress import Progress

_FULL = "free some with `envbuilder clean`, or set ENVBUILDER_HOME to a larger disk; finished downloads are kept"


def in_words(error: OSError) -> EnvbuilderError:
    where = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | Path) else str(files.home())
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return EnvbuilderError(f"the disk or quota is full ({error.strerror})", where=where, hint=_FULL)
    if getattr(error, "winerror", None) in (5, 32):
        hint = "close the programs that use it (Python, notebooks, terminals), then run this again"
        return EnvbuilderError("is in use, or access is denied", where=where, hint=hint)
    is_ours = Path(where).is_relative_to(files.home()) or files.home().is_relative_to(where)
    hint = "set ENVBUILDER_HOME to a folder that you can write to" if is_ours else ""
    return EnvbuilderError(error.strerror or str(error), where=where, hint=hint)


@contextlib.contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise in_words(error) from None
    except EnvbuilderError as error:  # uv and rattler report it in their own words
        if any(sign in str(error) for sign in ("No space left", "quota exceeded", "not enough space")):
            raise EnvbuilderError(f"the disk or quota is full: {error}", hint=_FULL) from None
        raise


def project_lock(root: Path, progress: Progress) -> contextlib.AbstractContextManager[None]:
    """Covers the project's manifest, its locks and all its environments."""
    return files.exclusive(files.home() / "locks" / f"{project_id(root)}.lock", str(root), progress)


@contextlib.contextmanager
def using_cache(progress: Progress) -> Iterator[None]:
    """Any number of commands may use the cache at once; `clean` needs it to itself."""
    users = files.cache() / "users"
    own = users / f"{os.getpid()}-{threading.get_ident()}-{os.urandom(4).hex()}.lock"
    with contextlib.ExitStack() as stack:
        with files.exclusive(users / "gate", "the cache", progress):
            stack.callback(own.unlink, missing_ok=True)
            stack.enter_context(files.exclusive(own, "the cache"))
        yield


@contextlib.contextmanager
def owning_cache(progress: Progress) -> Iterator[None]:
    users = files.cache() / "users"
    with files.exclusive(users / "gate", "the cache", progress):
        for other in users.glob("*.lock"):
            with files.exclusive(other, "the cache", progress):
                pass
            with contextlib.suppress(OSError):
                other.unlink()
        yield


@contextlib.contextmanager
def working_in(root: Path, progress: Progress) -> Iterator[None]:
    """The cache first and the project second, everywhere, so that two commands never wait for each other."""
    with storage_errors(), using_cache(progress), project_lock(root, progress):
        yield
