"""The login that uv uses for an index, so that our own downloads from it have the same."""

from __future__ import annotations

import base64
import json
import shutil
from collections.abc import Iterable
from urllib.parse import SplitResult, quote, unquote, urlsplit

from envbuilder.model.errors import EnvbuilderError, LoginRefusedError
from envbuilder.model.redact import public_url
from envbuilder.registry import web
from envbuilder.registry.places import is_local
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import run_uv
from envbuilder.system import processes

Login = tuple[str, str]


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def _from_netrc(index: str, user: str) -> Login | None:
    import requests  # the package itself: importing a part of it races with another thread that imports the whole

    login = requests.utils.get_netrc_auth(index)
    return login if login and user in ("", login[0]) else None


def _from_uv(index: str, settings: Settings) -> Login | None:
    """What `uv auth login` stored."""
    try:
        answer = run_uv(["auth", "helper", "--protocol=bazel", "get"], settings, feed=json.dumps({"uri": index}))
    except EnvbuilderError:  # such as a read-only home, where uv cannot open its store either
        return None
    scheme, _, value = json.loads(answer)["headers"].get("Authorization", [""])[0].partition(" ")
    if scheme != "Basic":
        return None
    user, _, password = base64.b64decode(value).decode().partition(":")
    return user, password


def _from_keyring(index: str, user: str, settings: Settings) -> Login | None:
    if user and settings.keyring and (program := shutil.which("keyring")):
        for service in (public_url(index), _host(urlsplit(index))):
            status, password, _ = processes.run([program, "get", "--", service, user])
            if status == 0:
                return user, password.rstrip("\r\n")
    return None


def _netloc(index: str, settings: Settings) -> str:
    parts = urlsplit(index)
    user = unquote(parts.username or "")
    if parts.password is None and (
        login := _from_netrc(index, user) or _from_uv(index, settings) or _from_keyring(index, user, settings)
    ):
        return ":".join(quote(part, safe="") for part in login) + "@" + _host(parts)
    return parts.netloc


def with_logins(urls: Iterable[str], settings: Settings) -> list[str]:
    """Each address with the login of a configured index that has the same scheme, host and port."""
    wanted = [urlsplit(url) for url in urls]
    netlocs: dict[tuple[str, str], str] = {}
    for index in settings.registries():
        parts = urlsplit(index)
        realm = (parts.scheme, _host(parts))
        if realm[1] and "@" not in netlocs.get(realm, "") and any(realm == (u.scheme, u.netloc) for u in wanted):
            netlocs[realm] = _netloc(index, settings)
    return [url._replace(netloc=netlocs.get((url.scheme, url.netloc), url.netloc)).geturl() for url in wanted]


def refusing_index(settings: Settings) -> str | None:
    """Ask each index whether it accepts our login, and say which does not; None if all do."""
    if settings.offline or settings.no_index:
        return None
    for index in filter(None, [settings.index, *settings.extra_indexes]):
        if is_local(index):
            continue
        # An extra index that is kept in a storage bucket answers 403 for each package that it lacks.
        pages = ["pip/"] if index == settings.index else ["pip/", ""]
        if all(_is_refused(url, settings) for url in with_logins((f"{index}/{page}" for page in pages), settings)):
            return f"the index {public_url(index)} refused the login"
    return None


def _is_refused(url: str, settings: Settings) -> bool:
    import requests

    try:
        web.get(url, settings.pypi, {}).close()
    except LoginRefusedError:
        return True
    except (requests.RequestException, EnvbuilderError):  # then the solver's own error says more
        pass
    return False
