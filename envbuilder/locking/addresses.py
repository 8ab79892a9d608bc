"""Packages' addresses: as a lock stores them, and as this user can reach them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from envbuilder.locking.lockfile import Lock, LockedPackage
from envbuilder.locking.pip_solve import look_up
from envbuilder.model.errors import MissingSettingError
from envbuilder.model.redact import Address, public_url
from envbuilder.registry.logins import with_logins
from envbuilder.registry.places import is_local
from envbuilder.registry.settings import Settings, channel_name, channel_variable

PYPI_VARIABLE = "ENVBUILDER_PYPI_FILES"
_VARIABLE = r"\$\{?(\w+)\}?"


def stored_channel(channel: str, settings: Settings, portable: bool) -> str:
    url = settings.channel_url(channel)
    return "${" + channel_variable(channel) + "}" if portable or is_local(url) else public_url(url, is_conda=True)


def has_index_token(url: str, settings: Settings) -> bool:
    """Whether a file's address repeats the /t/TOKEN of an index that the user configured."""
    tokens = (Address.parse(index).token for index in settings.registries())
    return any(token and f"/t/{token}/" in url for token in tokens)


def stored(package: LockedPackage, channels: Sequence[str], settings: Settings, portable: bool) -> LockedPackage:
    """Never a credential or a local path; with `portable`, no registry's host either."""
    url = public_url(package.url, is_conda=package.manager == "conda")
    if package.manager == "conda":
        base = url.rsplit("/", 2)[0]
        channel = next((c for c in channels if public_url(settings.channel_url(c), is_conda=True) == base), base)
        return package._replace(url=stored_channel(channel, settings, portable) + url[len(base) :])
    if is_local(url) or has_index_token(package.url, settings):
        return package._replace(url=f"${{{PYPI_VARIABLE}}}/{url.rpartition('/')[2]}")
    if portable:
        path = urlsplit(url).path
        return package._replace(url=f"${{{PYPI_VARIABLE}}}{path[max(path.rfind('/packages/'), 0) :]}")
    return package._replace(url=url)


def _expand(url: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise MissingSettingError(
                f"the lock uses the variable {found[1]}, which is not set", hint=f"set {found[1]}"
            )
        return os.environ[found[1]].rstrip("/")

    return re.sub(_VARIABLE, value, url)


def _conda_address(package: LockedPackage, lock: Lock, settings: Settings) -> str:
    base = package.url.rsplit("/", 2)[0]
    channel = lock.channel_names.get(base, channel_name(base))
    if base.startswith("${ENVBUILDER_CHANNEL_"):
        configured: str | None = settings.channel_url(channel)
    else:
        configured = settings.configured_channel(channel)  # a mirror of the user's wins over the lock's host
    return configured + package.url[len(base) :] if configured else _expand(package.url)


def reachable(packages: Sequence[LockedPackage], lock: Lock, settings: Settings) -> dict[LockedPackage, str]:
    """Where to download each package. The hash decides what is accepted, so any mirror will do."""
    hosts = {urlsplit(url).hostname for url in settings.registries()}
    found, unknown = {}, []
    for package in packages:
        portable = package.url.startswith(f"${{{PYPI_VARIABLE}}}")
        elsewhere = (settings.index or settings.no_index) and urlsplit(package.url).hostname not in hosts
        if package.manager == "conda":
            found[package] = _conda_address(package, lock, settings)
        elif (
            package.name in lock.direct
            or package.is_git
            or not (portable or elsewhere)
            or (portable and os.environ.get(PYPI_VARIABLE))
        ):
            found[package] = _expand(package.url)
        else:
            unknown.append(package)  # mirrors lay their files out differently, so the index is asked
    found |= look_up(unknown, lock, settings) if unknown else {}
    return dict(zip(found, with_logins(found.values(), settings), strict=True))
