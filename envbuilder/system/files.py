"""Where envbuilder keeps things, and file operations that survive being killed."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from envbuilder.model.errors import EncodingError
from envbuilder.system.progress import SILENT, Progress

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CACHE_FOLDERS = ("users", "files", "conda", "repodata", "uv")


def shared_home() -> Path:
    """The folder that ENVBUILDER_HOME names, or its default. Several users may name the same one."""
    if given := os.environ.get("ENVBUILDER_HOME"):
        return Path(given).expanduser().absolute()
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home()) / "envbuilder"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "envbuilder"


def home() -> Path:
    """Where this user's environments are built."""
    shared = shared_home()
    return _own_part(shared, ("envs", "locks", "cache", *(f"cache/{name}" for name in _CACHE_FOLDERS)))


def cache() -> Path:
    """Where packages are kept. It is inside the home by default, because hard links do not cross filesystems."""
    if given := os.environ.get("ENVBUILDER_CACHE"):
        folders = ("envbuilder", *(f"envbuilder/{name}" for name in _CACHE_FOLDERS))
        return _own_part(Path(given).expanduser().absolute(), folders) / "envbuilder"
    return home() / "cache"


@functools.cache
def _own_part(shared: Path, folders: tuple[str, ...]) -> Path:
    """`shared`, or a folder of this user's inside it once another user's umask has closed any of its `folders`."""
    if sys.platform == "win32":
        return shared
    personal = shared / f"user-{os.getuid()}"
    existing = [shared / name for name in folders if os.path.exists(shared / name)]
    is_closed = not all(os.access(folder, os.R_OK | os.W_OK) for folder in existing)
    return personal if os.path.isdir(personal) or (is_closed and os.access(shared, os.W_OK)) else shared


def other_user_owning(path: Path) -> str | None:
    """The name of the user who owns `path`, or the nearest folder above it that can be seen; None if that is us."""
    if sys.platform == "win32":
        return None
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    if (owner := nearest.stat().st_uid) == os.getuid():
        return None
    try:
        return nearest.owner()
    except KeyError:
        return f"user {owner}"


def is_same(first: Path, second: Path) -> bool:
    """Whether both paths exist and lead to the same file or folder, however each is spelt."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False


def require_utf8(path: Path, hint: str) -> None:
    """Refuse a path that rattler and uv could not be told, since they take only UTF-8."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise EncodingError("this path is not valid UTF-8, which the installers need", where=shown, hint=hint) from None


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            yield chunk


def write_atomically(path: Path, content: str | bytes, last_check: Callable[[], None] | None = None) -> None:
    """Replace a file so that readers see the old content or the new. `last_check` may raise to keep the old.

    A link's target is what is replaced, and its mode is kept.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with staged.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            staged.chmod(stat.S_IMODE(path.stat().st_mode))
        if last_check:
            last_check()
        os.replace(staged, path)
    finally:
        staged.unlink(missing_ok=True)


def is_link(path: Path) -> bool:
    """A symbolic link, or a Windows junction."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == 0xA0000003


def long_path(path: Path) -> str:
    """A spelling that Windows accepts past 260 characters."""
    text = str(path.absolute())
    return "\\\\?\\" + text if sys.platform == "win32" and not text.startswith("\\\\") else text


def remove_tree(path: Path) -> None:
    """Delete a file or folder if it is there. Links are removed, never followed."""
    import shutil

    if is_link(path) or path.is_file():
        path.unlink()
    elif path.exists():
        try:
            shutil.rmtree(long_path(path))
        except PermissionError:
            for folder, _, names in os.walk(long_path(path)):
                os.chmod(folder, 0o700)
                for name in names if sys.platform == "win32" else ():
                    os.chmod(os.path.join(folder, name), 0o600)
            shutil.rmtree(long_path(path))


def reclaimable_size(paths: Iterable[Path]) -> int:
    """Bytes that deleting `paths` frees: a file counts only if all its hard links go."""
    seen: dict[tuple[int, int], int] = {}
    total = 0
    for path in paths:
        if is_link(path):
            continue
        walk = os.walk(long_path(path)) if path.is_dir() else [(str(path.parent), [], [path.name])]
        for folder, _, names in walk:
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(os.path.join(folder, name))
                    key = (status.st_dev, status.st_ino)
                    seen[key] = seen.get(key, 0) + 1
                    total += status.st_size if seen[key] == status.st_nlink else 0
    return total


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the system or the filesystem cannot."""
    if sys.platform != "linux":
        return False
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    here, swap = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    return rename is not None and rename(here, bytes(first), here, bytes(second), swap) == 0


@contextlib.contextmanager
def exclusive(path: Path, what: str, progress: Progress = SILENT) -> Iterator[None]:
    """Wait for the lock at `path`. The system drops it when its holder dies, so it is never stale."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        progress.note(f"waiting for another envbuilder that is using {what}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
