"""Packages' addresses: as a lock stores them, and as this user can reach them."""

import os
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from envbuilder.locking import tied
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.packages import LockedPackage, channel_of, last_segment
from envbuilder.locking.pip_solve import find_in_index
from envbuilder.model.errors import MissingSettingError
from envbuilder.model.redact import Address, public_url
from envbuilder.registry.logins import with_logins
from envbuilder.registry.places import is_local
from envbuilder.registry.settings import Settings, channel_name, channel_variable

PYPI_VARIABLE = "ENVBUILDER_PYPI_FILES"
_PYPI_PLACEHOLDER = "${" + PYPI_VARIABLE + "}"
_CHANNEL_PLACEHOLDER_START = "${ENVBUILDER_CHANNEL_"
_VARIABLE = r"\$\{?(?P<name>\w+)\}?"  # $NAME or ${NAME}


def stored_channel(channel: str, settings: Settings, portable: bool) -> str:
    """Return what a lock stores for a channel: its address without a credential, or a variable in its place."""
    url = settings.channel_url(channel)
    if portable or is_local(url):
        return "${" + channel_variable(channel) + "}"
    return public_url(url, is_conda=True)


def has_index_token(url: str, settings: Settings) -> bool:
    """Return whether a file's address repeats the /t/TOKEN of an index that the user configured."""
    tokens = [Address.parse(index).token for index in settings.registries()]
    return any(f"/t/{token}/" in url for token in tokens if token)


def as_stored(package: LockedPackage, channels: Sequence[str], settings: Settings, portable: bool) -> LockedPackage:
    """Return the package with an address that has no credential or local path; if `portable`, no host either."""
    if package.manager == "conda":
        return package._replace(url=_stored_conda_address(package.url, channels, settings, portable))
    if package.name in settings.named.ties:
        return tied.as_stored(package, settings, portable)
    return package._replace(url=_stored_pip_address(package.url, settings, portable))


def _stored_conda_address(url: str, channels: Sequence[str], settings: Settings, portable: bool) -> str:
    public = public_url(url, is_conda=True)
    channel_url = channel_of(public)
    named = (name for name in channels if public_url(settings.channel_url(name), is_conda=True) == channel_url)
    channel = next(named, channel_url)
    return stored_channel(channel, settings, portable) + public.removeprefix(channel_url)


def _stored_pip_address(url: str, settings: Settings, portable: bool) -> str:
    public = public_url(url, is_conda=False)
    if is_local(public) or has_index_token(url, settings):
        return f"{_PYPI_PLACEHOLDER}/{last_segment(public)}"
    if not portable:
        return public
    path = urlsplit(public).path
    if "/packages/" in path:  # what comes before it is the mirror's own
        path = path[path.rindex("/packages/") :]
    return _PYPI_PLACEHOLDER + path


def download_addresses(packages: Sequence[LockedPackage], lock: Lock, settings: Settings) -> dict[LockedPackage, str]:
    """Return where to download each package, with any login. The hash decides, so any mirror will do."""
    registry_hosts = {urlsplit(url).hostname for url in settings.registries()}
    settings = tied.with_indexes(settings, lock.facts.indexes)
    urls = {}
    to_look_up = []
    for package in packages:
        if package.manager == "conda":
            urls[package] = _conda_address(package, lock, settings)
        elif package.name in settings.named.ties:
            urls[package] = tied.download_address(package, settings)
        elif _must_ask_index(package, lock, settings, registry_hosts):
            to_look_up.append(package)
        else:
            urls[package] = _with_variables_filled_in(package.url)
    if to_look_up:
        urls |= find_in_index(to_look_up, lock, settings)
    return dict(zip(urls, with_logins(urls.values(), settings), strict=True))


def _must_ask_index(package: LockedPackage, lock: Lock, settings: Settings, registry_hosts: set[str | None]) -> bool:
    """Return whether only the user's index can say where a pip package is. Mirrors lay their files out differently."""
    if package.name in lock.facts.direct or package.is_git:
        return False
    if package.url.startswith(_PYPI_PLACEHOLDER):
        return not os.environ.get(PYPI_VARIABLE)
    has_own_source = bool(settings.index or settings.no_index)
    return has_own_source and urlsplit(package.url).hostname not in registry_hosts


def _conda_address(package: LockedPackage, lock: Lock, settings: Settings) -> str:
    stored = channel_of(package.url)
    channel = lock.facts.channel_names.get(stored, channel_name(stored))
    configured: str | None
    if stored.startswith(_CHANNEL_PLACEHOLDER_START):
        configured = settings.channel_url(channel)
    else:
        configured = settings.configured_channel(channel)  # a mirror of the user's wins over the lock's host
    if configured:
        return configured + package.url.removeprefix(stored)
    return _with_variables_filled_in(package.url)


def _with_variables_filled_in(url: str) -> str:
    def value_of(variable: re.Match[str]) -> str:
        name = variable["name"]
        if not os.environ.get(name):
            raise MissingSettingError(f"the lock uses the variable {name}, which is not set", hint=f"set {name}")
        return os.environ[name].rstrip("/")

    return re.sub(_VARIABLE, value_of, url)
