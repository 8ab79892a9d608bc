"""The login that uv uses for an index, so that our own downloads from it have the same."""

import json
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from envbuilder.model.errors import EnvbuilderError, LoginRefusedError
from envbuilder.model.redact import public_url
from envbuilder.registry import web
from envbuilder.registry.places import host_and_port, is_local
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import run_uv
from envbuilder.system import processes


class _Login(NamedTuple):
    user: str
    password: str

    def __str__(self) -> str:
        return f"{quote(self.user, safe='')}:{quote(self.password, safe='')}"


def _from_netrc(index: str, user: str) -> _Login | None:
    """Return the login in .netrc, unless it is another user's than the one that the address names."""
    import requests  # the package itself: importing a part of it races with another thread that imports the whole

    found = requests.utils.get_netrc_auth(index)
    if not found:
        return None
    login = _Login(*found)
    return login if user in ("", login.user) else None


def _from_uv(index: str, settings: Settings) -> _Login | None:
    """Return what `uv auth login` stored."""
    import base64

    try:
        answer = run_uv(["auth", "helper", "--protocol=bazel", "get"], settings, feed=json.dumps({"uri": index}))
    except EnvbuilderError:  # such as a read-only home, where uv cannot open its store either
        return None
    authorizations = json.loads(answer)["headers"].get("Authorization", [""])
    scheme, _, encoded = authorizations[0].partition(" ")
    if scheme != "Basic":
        return None
    user, _, password = base64.b64decode(encoded).decode().partition(":")
    return _Login(user, password)


def _from_keyring(index: str, user: str, settings: Settings) -> _Login | None:
    """Return the user's password from the keyring program, filed under the index or under its host."""
    import shutil

    if not (user and settings.keyring):
        return None
    program = shutil.which("keyring")
    if not program:
        return None
    for service in (public_url(index), host_and_port(index)):
        done = processes.run([program, "get", "--", service, user])
        if done.status == 0:
            return _Login(user, done.output.rstrip("\r\n"))
    return None


def _netloc_with_login(index: str, settings: Settings) -> str:
    """Return the index's host, after the password in its address or the first stored login for it."""
    parts = urlsplit(index)
    if parts.password is not None:
        return parts.netloc
    user = unquote(parts.username or "")
    login = _from_netrc(index, user) or _from_uv(index, settings) or _from_keyring(index, user, settings)
    return f"{login}@{host_and_port(index)}" if login else parts.netloc


def with_logins(urls: Iterable[str], settings: Settings) -> list[str]:
    """Return each address with the login of a configured index that has the same scheme, host and port."""
    addresses = [urlsplit(url) for url in urls]
    # For each scheme and host, what is to stand in the host's place.
    netlocs = {(address.scheme, address.netloc): address.netloc for address in addresses}
    for index in settings.registries():
        host = host_and_port(index)
        origin = (urlsplit(index).scheme, host)
        lacks_login = origin in netlocs and "@" not in netlocs[origin]
        if host and lacks_login:
            netlocs[origin] = _netloc_with_login(index, settings)
    return [address._replace(netloc=netlocs[address.scheme, address.netloc]).geturl() for address in addresses]


def refusing_index(settings: Settings) -> str | None:
    """Ask each index whether it accepts our login, and say which does not; None if all do."""
    if settings.offline or settings.no_index:
        return None
    for index in (settings.index, *settings.extra_indexes):
        if not index or is_local(index):
            continue
        pages = [f"{index}/pip/"]
        if index != settings.index:
            # An extra index that is kept in a storage bucket answers 403 for each package that it lacks.
            pages.append(f"{index}/")
        if all(is_refused(page, settings) for page in with_logins(pages, settings)):
            return f"the index {public_url(index)} refused the login"
    return None


def is_refused(url: str, settings: Settings) -> bool:
    """Return whether a page is refused to the login in its address."""
    import requests

    try:
        web.get(url, settings.pypi, {}).close()
    except LoginRefusedError:
        return True
    except (requests.RequestException, EnvbuilderError):  # then the solver's own error says more
        pass
    return False
