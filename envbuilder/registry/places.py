"""Where configuration files lie, and the addresses and switches written in them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit


def is_true(value: object) -> bool:
    return str(value).lower() in ("1", "true", "t", "yes", "y", "on")


def as_variable(name: str) -> str:
    """A channel's or an index's name, as part of an environment variable's."""
    return re.sub(r"\W", "_", name, flags=re.ASCII).upper()


def is_local(url: str) -> bool:
    return url.startswith("file:") or "://" not in url


def local_path(url: str) -> Path:
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(url).path))


def address(text: object, base: Path = Path()) -> str:
    """A registry's address. A path counts from `base`. Raises ValueError for one that cannot be used."""
    url = os.path.expandvars(str(text)).strip().rstrip("/")
    if "\0" in url or urlsplit(url).port == 0:
        raise ValueError("not an address")
    return url if "://" in url else Path(os.path.abspath(base / os.path.expanduser(url))).as_uri()


def existing(*paths: str | Path | None) -> Iterator[Path]:
    return (Path(path) for path in paths if path and os.path.isfile(path))


def system_folders() -> list[Path]:
    if sys.platform == "win32":
        return [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"))]
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":") if folder]


def user_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home())
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
