"""One request to a registry, through the user's proxy, with the user's certificates and login."""

from __future__ import annotations

import contextlib
import os
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter

from envbuilder.errors import EnvbuilderError
from envbuilder.registry.settings import Access, stall_limit


class _SystemStore(HTTPAdapter):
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


def _is_trusted(url: str, access: Access) -> bool:
    """pip writes a host or host:port; uv also allows a scheme before it, a path after it, and `*`."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    names = {"*", host, parts.hostname, *([] if parts.port else [f"{host}:443"])}
    return any(entry.lower().removeprefix("https://").partition("/")[0] in names for entry in access.trusted_hosts)


def _send(url: str, access: Access, headers: dict[str, str], adapter: HTTPAdapter) -> requests.Response:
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


def get(url: str, access: Access, headers: dict[str, str]) -> requests.Response:
    """Raises our error for what trying again cannot cure, and requests' own for the rest."""
    for adapter in (HTTPAdapter(), *([] if access.ca_bundle else [_SystemStore()])):
        try:
            return _send(url, access, headers, adapter)
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise
        except requests.exceptions.InvalidSchema as error:
            if "SOCKS" not in str(error):
                raise
            hint = "install PySocks beside envbuilder, or use an HTTP proxy"
            raise EnvbuilderError("downloads through a SOCKS proxy need the package PySocks", hint=hint) from None
    raise EnvbuilderError(
        f"the certificate of {urlsplit(url).hostname} is not trusted",
        hint="name your CA bundle in SSL_CERT_FILE, .condarc (ssl_verify) or pip.conf (cert)",
    )
