"""One request to a registry, through the user's proxy, with the user's certificates and login."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from envbuilder.model.errors import LoginRefusedError, UnsupportedError, UntrustedCertificateError
from envbuilder.model.redact import public_url
from envbuilder.registry.failures import LOGIN_HINT, REFUSALS
from envbuilder.registry.places import host_and_port
from envbuilder.registry.settings import Access, stall_limit

if TYPE_CHECKING:
    import ssl

    import requests

_KEPT_ADAPTER: ContextVar[requests.adapters.HTTPAdapter | None] = ContextVar("kept_adapter", default=None)


def _system_context() -> ssl.SSLContext:
    """Return a context that trusts what the system trusts, which is where companies put their own authority."""
    import ssl

    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()  # by itself, truststore heeds OpenSSL's variables only on Linux
    for folder in filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        for path in Path(folder).glob("*"):  # uv reads every file there, OpenSSL only those named by hash
            with contextlib.suppress(OSError):
                context.load_verify_locations(path)
    return context


@contextlib.contextmanager
def reusing_connections() -> Iterator[None]:
    """Keep this thread's connections open between requests. Each new one reads all trusted certificates again."""
    import requests

    with contextlib.closing(requests.adapters.HTTPAdapter()) as adapter:
        token = _KEPT_ADAPTER.set(adapter)
        try:
            yield
        finally:
            _KEPT_ADAPTER.reset(token)


def _adapters_to_try(access: Access) -> Iterator[requests.adapters.HTTPAdapter]:
    """Yield requests' own adapter and then, unless the user names a bundle, one for the system's store."""
    import requests

    class SystemStoreAdapter(requests.adapters.HTTPAdapter):
        def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
            host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
            return host, {**pool, "ssl_context": _system_context()}

    yield _KEPT_ADAPTER.get() or requests.adapters.HTTPAdapter()
    if not access.ca_bundle:
        yield SystemStoreAdapter()


def _is_trusted_host(url: str, access: Access) -> bool:
    """Return whether the user has said that this host's certificate need not be checked.

    pip writes a host or host:port; uv also allows a scheme before it, a path after it, and `*`.
    """
    parts = urlsplit(url)
    host = host_and_port(url).lower()
    spellings = {"*", host, parts.hostname}
    if not parts.port:
        spellings.add(f"{host}:443")
    for entry in access.trusted_hosts:
        trusted, _, _ = entry.lower().removeprefix("https://").partition("/")
        if trusted in spellings:
            return True
    return False


def _verification(url: str, access: Access) -> str | bool:
    """Return requests' `verify`: no check, the user's bundle, or the adapter's own authorities."""
    if _is_trusted_host(url, access):
        return False
    return access.ca_bundle or True


def _proxies(url: str, access: Access) -> dict[str, str]:
    import requests

    exceptions = access.proxy_exceptions()
    proxies = {}
    if not requests.utils.should_bypass_proxies(url, exceptions or None):
        proxies.update(access.proxies)
    if exceptions:
        proxies["no_proxy"] = exceptions
    return proxies


def _login_in(url: str) -> requests.auth.HTTPBasicAuth | None:
    """Return the login that an address holds.

    Left to requests, .netrc would win over the address, and a token given as the user alone would not be sent.
    """
    import requests

    parts = urlsplit(url)
    user = unquote(parts.username or "").encode()
    password = unquote(parts.password or "").encode()
    return requests.auth.HTTPBasicAuth(user, password) if user or password else None


def _send(
    url: str, access: Access, headers: dict[str, str], adapter: requests.adapters.HTTPAdapter
) -> requests.Response:
    import requests

    session = requests.Session()
    session.mount("https://", adapter)
    with contextlib.nullcontext() if adapter is _KEPT_ADAPTER.get() else session:  # which closes its adapters
        return session.get(
            url,
            headers={"User-Agent": "envbuilder", **headers},
            auth=_login_in(url),
            stream=True,
            timeout=stall_limit(),
            proxies=_proxies(url, access),
            verify=_verification(url, access),
            cert=access.client_certificate,
        )


def _is_caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    while error and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error is not None


def _send_trusting_either_store(url: str, access: Access, headers: dict[str, str]) -> requests.Response:
    import ssl

    import requests

    for adapter in _adapters_to_try(access):
        try:
            return _send(url, access, headers, adapter)
        except requests.exceptions.SSLError as error:
            if not _is_caused_by(error, ssl.SSLCertVerificationError):
                raise
    raise UntrustedCertificateError(
        f"the certificate of {urlsplit(url).hostname} is not trusted",
        hint="name your CA bundle in SSL_CERT_FILE, .condarc (ssl_verify) or pip.conf (cert)",
    )


def get(url: str, access: Access, headers: dict[str, str]) -> requests.Response:
    """Send one GET. Raise our error for what trying again cannot cure, and requests' own for the rest."""
    import requests

    try:
        response = _send_trusting_either_store(url, access, headers)
    except requests.exceptions.InvalidSchema:
        proxies = [*access.proxies.values(), *requests.utils.get_environ_proxies(url).values()]
        if not any(urlsplit(proxy).scheme.startswith("socks") for proxy in proxies):
            raise
        hint = "install PySocks beside envbuilder, or use an HTTP proxy"
        raise UnsupportedError("downloads through a SOCKS proxy need the package PySocks", hint=hint) from None
    if response.status_code in REFUSALS:
        response.close()
        problem = f"the registry refused the login for {public_url(url)} (HTTP {response.status_code})"
        raise LoginRefusedError(problem, hint=LOGIN_HINT)
    return response
