"""One request to a registry, through the user's proxy, with the user's certificates and login."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from envbuilder.model.errors import LoginRefusedError, UnsupportedError, UntrustedCertificateError
from envbuilder.model.redact import public_url
from envbuilder.registry.failures import LOGIN_HINT, REFUSALS
from envbuilder.registry.settings import Access, stall_limit

if TYPE_CHECKING:
    import requests


def _system_store() -> requests.adapters.HTTPAdapter:
    import ssl

    import requests

    class _SystemStore(requests.adapters.HTTPAdapter):
        """Trusts what the operating system trusts, which is where companies put their own authority."""

        def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
            host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_default_certs()
            for folder in filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
                for path in Path(folder).glob("*"):  # uv reads every file there, OpenSSL only those named by hash
                    with contextlib.suppress(OSError):
                        context.load_verify_locations(path)
            return host, {**pool, "ssl_context": context}

    return _SystemStore()


def _is_trusted(url: str, access: Access) -> bool:
    """pip writes a host or host:port; uv also allows a scheme before it, a path after it, and `*`."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    names = {"*", host, parts.hostname, *([] if parts.port else [f"{host}:443"])}
    return any(entry.lower().removeprefix("https://").partition("/")[0] in names for entry in access.trusted_hosts)


def _send(
    url: str, access: Access, headers: dict[str, str], adapter: requests.adapters.HTTPAdapter
) -> requests.Response:
    import requests

    parts, exceptions = urlsplit(url), access.proxy_exceptions()
    proxies = {} if requests.utils.should_bypass_proxies(url, exceptions or None) else access.proxies
    # Left to requests, .netrc would win over the address, and a token given as the user alone would not be sent.
    login = (unquote(parts.username or "").encode(), unquote(parts.password or "").encode())
    with requests.Session() as session:
        session.mount("https://", adapter)
        return session.get(
            url,
            headers={"User-Agent": "envbuilder", **headers},
            auth=requests.auth.HTTPBasicAuth(*login) if any(login) else None,
            stream=True,
            timeout=stall_limit(),
            proxies=proxies | ({"no_proxy": exceptions} if exceptions else {}),
            verify=False if _is_trusted(url, access) else access.ca_bundle or True,
            cert=access.client_certificate,
        )


def _is_caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    while error and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error is not None


def _send_trusting_either_store(url: str, access: Access, headers: dict[str, str]) -> requests.Response:
    import ssl

    import requests

    for adapter in (requests.adapters.HTTPAdapter(), *([] if access.ca_bundle else [_system_store()])):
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
    """Send one GET. Raises our error for what trying again cannot cure, and requests' own for the rest."""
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
