"""Where configuration files lie, and the addresses and switches written in them."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit


def is_true(value: object) -> bool:
    """Return whether a setting or a variable is switched on, in any of the tools' spellings."""
    return str(value).lower() in ("1", "true", "t", "yes", "y", "on")


def as_variable(name: str) -> str:
    """Return a channel's or an index's name as part of an environment variable's."""
    return re.sub(r"\W", "_", name, flags=re.ASCII).upper()


def index_variable(name: str) -> str:
    """Return the variable that gives this user's address for a named index."""
    return f"ENVBUILDER_INDEX_{as_variable(name)}"


def is_local(url: str) -> bool:
    """Return whether an address is a path or a file: address."""
    return url.startswith("file:") or "://" not in url


def host_and_port(url: str) -> str:
    """Return the part of an address between its login and its path."""
    _, _, host = urlsplit(url).netloc.rpartition("@")
    return host


def local_path(url: str) -> Path:
    """Return the path that a file: address names."""
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(url).path))


def registry_url(text: object, base: Path = Path()) -> str:
    """Return the address that a setting gives. A path counts from `base`. Raise ValueError if it cannot be used."""
    url = os.path.expandvars(str(text)).strip().rstrip("/")
    if "\0" in url or urlsplit(url).port == 0:
        raise ValueError("not an address")
    if "://" in url:
        return url
    return Path(os.path.abspath(base / os.path.expanduser(url))).as_uri()


def existing_files(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if os.path.isfile(path)]


def system_folders() -> list[Path]:
    """Return the folders in which programs look for settings that apply to all users."""
    if sys.platform == "win32":
        return [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"))]
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":") if folder]


def user_folder() -> Path:
    """Return the folder in which programs look for this user's settings."""
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home())
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
