"""Have git ignore a path, without editing a file that it tracks. git itself need not be installed."""

import os
import re
from pathlib import Path

_COMMENT = b"# envbuilder's link to an environment on this machine"


def exclude_locally(path: Path) -> None:
    """Name `path` in its repository's info/exclude. Outside a repository, do nothing."""
    path = path.parent.resolve() / path.name
    top = _top_of_checkout(path)
    if top and (repository := _repository_of(top)):
        (repository / "info").mkdir(exist_ok=True)
        _add_pattern(repository / "info" / "exclude", path.relative_to(top))


def ignore_in_future_repository(path: Path) -> None:
    """Name `path` in the .gitignore beside it, if there is no repository yet that could track that file."""
    if not _top_of_checkout(path.parent.resolve() / path.name):
        _add_pattern(path.with_name(".gitignore"), Path(path.name))


def _top_of_checkout(path: Path) -> Path | None:
    return next((folder for folder in path.parents if os.path.exists(folder / ".git")), None)


def _repository_of(top: Path) -> Path | None:
    """Return the folder that holds info/. A submodule's lies elsewhere, and all worktrees share one."""
    folder = top / ".git"
    if folder.is_file():
        folder = top / _path_in(folder).removeprefix("gitdir: ")
    if (folder / "commondir").is_file():
        folder = folder / _path_in(folder / "commondir")
    return folder if (folder / "HEAD").exists() else None


def _path_in(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).rstrip("\r\n")


def _add_pattern(file: Path, relative: Path) -> None:
    """Append a pattern for this one path, unless it is there. It has no closing slash, which would not match a link."""
    escaped = re.sub(r"[\\*?\[]", r"\\\g<0>", relative.as_posix())
    pattern = os.fsencode("/" + re.sub("[\r\n]", "?", escaped))
    content = file.read_bytes() if file.exists() else b""
    if pattern not in content.splitlines():
        start = b"\n" if content and not content.endswith(b"\n") else b""
        with file.open("ab") as stream:
            stream.write(start + _COMMENT + b"\n" + pattern + b"\n")
