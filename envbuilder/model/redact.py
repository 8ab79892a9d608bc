"""Keep credentials out of locks, exports, bundles, logs and errors.

An address can hold one in three places: before the host, in conda's /t/TOKEN, and in the query.
"""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import parse_qsl

# A parameter holds a credential if its name ends in one of the first, or is one of the second.
_SECRET_ENDINGS = ("token", "signature", "credential", "key", "password", "passwd", "secret", "auth", "authorization")
_SECRET_NAMES = ("sig", "jwt", "pass", "pwd", "sas", "hmac")
# These only find where addresses stand in a text: up to white space, or to the next one of a quoted list.
_SCHEME = r"[A-Za-z][A-Za-z\d+.-]{0,20}://"
_ADDRESS_IN_TEXT = rf"{_SCHEME}(?:(?![\"',]{_SCHEME})\S)+"
_CLOSING_MARKS = "'\"`)]}>,;.:"


class Address(NamedTuple):
    """An address in its parts. Joined again, they give the same text."""

    scheme: str
    login: str | None
    host: str
    path: str
    query: str | None
    fragment: str | None

    @classmethod
    def parse(cls, url: str) -> Address:
        """Split as RFC 3986 does. Unlike urlsplit, this also takes an address that its own password has spoilt."""
        scheme, _, rest = url.partition("://")
        login, rest = _split_login(rest)
        rest, fragment = _split_at(rest, "#")
        rest, query = _split_at(rest, "?")
        host, slash, path = rest.partition("/")
        return cls(scheme, login, host, slash + path, query, fragment)

    def __str__(self) -> str:
        login = "" if self.login is None else f"{self.login}@"
        query = "" if self.query is None else f"?{self.query}"
        fragment = "" if self.fragment is None else f"#{self.fragment}"
        return f"{self.scheme}://{login}{self.host}{self.path}{query}{fragment}"

    @property
    def has_secret_login(self) -> bool:
        """Over SSH a name alone is only the account. Over HTTP it is how many registries take a token."""
        is_account = self.scheme.lower().endswith("ssh") and ":" not in (self.login or "")
        return self.login not in (None, "git") and not is_account

    @property
    def has_secret_query(self) -> bool:
        """Some sites pass parameters after the #, so those count too."""
        return _has_secret_parameter(self.query) or _has_secret_parameter(self.fragment)

    @property
    def token(self) -> str | None:
        """The conda token in a registry's own address."""
        index = self.token_index(is_conda=True)
        return None if index is None else self.path.split("/")[index]

    def token_index(self, is_conda: bool) -> int | None:
        """Which segment of the path is a conda token.

        conda takes /t/TOKEN at any depth. Elsewhere it counts only at the top, since indexes file packages under
        their first letter, as in /source/t/tqdm/.
        """
        segments = self.path.split("/")
        places = range(len(segments) - 1) if is_conda else range(min(2, len(segments) - 2))
        found = (index + 1 for index in places if segments[index] == "t" and segments[index + 1])
        return None if self.scheme == "file" else next(found, None)


def _split_at(text: str, mark: str) -> tuple[str, str | None]:
    before, found, after = text.partition(mark)
    return before, after if found else None


def _split_login(rest: str) -> tuple[str | None, str]:
    """Split what follows the scheme at the @ that ends the login."""
    authority = re.split("[/?#]", rest, maxsplit=1)[0]
    if "@" not in authority:
        after_ipv6 = authority.partition("]")[2] if authority.startswith("[") else authority
        _, colon, port = after_ipv6.partition(":")
        # What cannot be a port is the start of a password that holds an unescaped /, ? or #.
        if not colon or port.isdecimal() or "@" not in rest:
            return None, rest
        authority = rest
    end = authority.rindex("@")
    return rest[:end], rest[end + 1 :]


def _has_secret_parameter(parameters: str | None) -> bool:
    names = (name.lower() for name, _ in parse_qsl(parameters or ""))
    return any(name in _SECRET_NAMES or name.endswith(_SECRET_ENDINGS) for name in names)


def public_url(url: str, is_conda: bool = False) -> str:
    """The address without its login, conda token and query."""
    if "://" not in url:
        return url
    address = Address.parse(url)
    segments = address.path.split("/")
    if (token := address.token_index(is_conda)) is not None:
        del segments[token - 1 : token + 1]
    login = None if address.has_secret_login else address.login
    return str(address._replace(login=login, path="/".join(segments), query=None))


def direct_url(url: str) -> str:
    """A package's own address: whole, since its query may say which file is meant, unless it holds a credential."""
    return public_url(url) if holds_credential(url) else url


def holds_credential(text: str, is_conda: bool = False) -> bool:
    """Whether any address in `text` holds a credential. One address may stand inside another, as in ?from=."""
    words = re.findall(_ADDRESS_IN_TEXT, text)
    addresses = (Address.parse(word[scheme.start() :]) for word in words for scheme in re.finditer(_SCHEME, word))
    return any(
        address.has_secret_login or address.has_secret_query or address.token_index(is_conda) is not None
        for address in addresses
    )


def redact(text: str) -> str:
    """`text` with *** for all that may be a credential in its addresses. In doubt, a message hides too much."""
    return re.sub(_ADDRESS_IN_TEXT, lambda found: _masked(found[0]), text) if "://" in text else text


def _masked(word: str) -> str:
    url = word.rstrip(_CLOSING_MARKS)
    address = Address.parse(url)
    segments = address.path.split("/")
    if (token := address.token_index(is_conda=True)) is not None:
        segments[token] = "***"
    own_path, inner_address, _ = "/".join(segments).partition("://")  # a proxy's path may be a whole other address
    address = address._replace(path=own_path + ("://***" if inner_address else ""))
    if _has_secret_parameter(address.fragment):
        address = address._replace(fragment="***")
    if address.has_secret_login:
        if "." not in address.host:  # perhaps no host at all, but more of a password that holds both @ and /
            address = Address.parse(f"{address.scheme}://{str(address).rpartition('@')[2]}")
        address = address._replace(login="***")
    if address.query:
        names = (parameter.partition("=") for parameter in address.query.split("&"))
        address = address._replace(query="&".join(f"{name}=***" if equals else "***" for name, equals, _ in names))
    return str(address) + word[len(url) :]
