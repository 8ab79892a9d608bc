"""Keep credentials out of locks, exports, bundles, logs and errors.

An address can hold one in three places: before the host, in conda's /t/TOKEN, and in the query.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl

# A parameter holds a credential if its name ends in one of the first, or is one of the second.
_SECRET_ENDINGS = ("token", "signature", "credential", "key", "password", "passwd", "secret", "auth", "authorization")
_SECRET_NAMES = ("sig", "jwt", "pass", "pwd", "sas", "hmac")
_SCHEME = r"[A-Za-z][A-Za-z\d+.-]{0,20}://"
_NEXT_IN_QUOTED_LIST = rf"[\"',]{_SCHEME}"
# This only finds where an address stands in a text: up to white space, or to the next one of a quoted list.
_ADDRESS_IN_TEXT = rf"{_SCHEME}(?:(?!{_NEXT_IN_QUOTED_LIST})\S)+"
_CLOSING_MARKS = "'\"`)]}>,;.:"
_MASK = "***"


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
        """Split an address as RFC 3986 does. Unlike urlsplit, this takes one that its own password has spoilt."""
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
        """Whether the part before the host is a credential.

        Over SSH a name alone is only the account. Over HTTP it is how many registries take a token.
        """
        is_account = self.scheme.lower().endswith("ssh") and ":" not in (self.login or "")
        return self.login not in (None, "git") and not is_account

    @property
    def has_secret_query(self) -> bool:
        """Whether a parameter is a credential. Some sites pass parameters after the #, so those count too."""
        return _has_secret_parameter(self.query) or _has_secret_parameter(self.fragment)

    @property
    def token(self) -> str | None:
        """The conda token in a registry's own address."""
        index = self.token_index(is_conda=True)
        return None if index is None else self.path.split("/")[index]

    def token_index(self, is_conda: bool) -> int | None:
        """Return which segment of the path is a conda token, if any is.

        conda takes /t/TOKEN at any depth. Elsewhere it counts only at the top, since indexes file packages under
        their first letter, as in /source/t/tqdm/.
        """
        if self.scheme == "file":
            return None
        segments = self.path.split("/")
        anywhere = range(len(segments) - 1)
        at_the_top = range(min(2, len(segments) - 2))  # and with more of the path after the token
        places = anywhere if is_conda else at_the_top
        for index in places:
            if segments[index] == "t" and segments[index + 1]:
                return index + 1
        return None


def _split_at(text: str, mark: str) -> tuple[str, str | None]:
    """Return what stands before the first `mark`, and what after it; the latter is None without a mark."""
    before, found, after = text.partition(mark)
    if not found:
        return before, None
    return before, after


def _split_login(rest: str) -> tuple[str | None, str]:
    """Split what follows the scheme at the @ that ends the login."""
    authority = re.split("[/?#]", rest, maxsplit=1)[0]
    if "@" in authority:
        end = authority.rindex("@")
    elif "@" in rest and _has_impossible_port(authority):
        # What cannot be a port is the start of a password that holds an unescaped /, ? or #.
        end = rest.rindex("@")
    else:
        return None, rest
    return rest[:end], rest[end + 1 :]


def _has_impossible_port(authority: str) -> bool:
    if authority.startswith("["):  # an IPv6 address has colons of its own
        _, _, authority = authority.partition("]")
    _, port = _split_at(authority, ":")
    return port is not None and not port.isdecimal()


def _has_secret_parameter(parameters: str | None) -> bool:
    names = (name.lower() for name, _ in parse_qsl(parameters or ""))
    return any(name in _SECRET_NAMES or name.endswith(_SECRET_ENDINGS) for name in names)


def public_url(url: str, is_conda: bool = False) -> str:
    """Return the address without its login, conda token and query."""
    if "://" not in url:
        return url
    address = Address.parse(url)
    segments = address.path.split("/")
    token = address.token_index(is_conda)
    if token is not None:
        del segments[token - 1 : token + 1]  # the "t" before it too
    login = None if address.has_secret_login else address.login
    return str(address._replace(login=login, path="/".join(segments), query=None))


def direct_url(url: str) -> str:
    """Return a package's own address as it may be stored.

    It stays whole unless it holds a credential, since its query may say which file is meant.
    """
    return public_url(url) if holds_credential(url) else url


def holds_credential(text: str, is_conda: bool = False) -> bool:
    """Return whether any address in `text` holds a credential."""
    for address in _addresses_in(text):
        if address.has_secret_login or address.has_secret_query or address.token_index(is_conda) is not None:
            return True
    return False


def _addresses_in(text: str) -> Iterator[Address]:
    """Yield every address in `text`, also one that stands inside another, as in ?from=."""
    for word in re.findall(_ADDRESS_IN_TEXT, text):
        for scheme in re.finditer(_SCHEME, word):
            yield Address.parse(word[scheme.start() :])


def redact(text: str) -> str:
    """Return `text` with *** for all that may be a credential in its addresses. In doubt, it hides too much."""
    if "://" not in text:
        return text
    return re.sub(_ADDRESS_IN_TEXT, lambda found: _masked_word(found.group()), text)


def _masked_word(word: str) -> str:
    """Mask an address that may be followed by the punctuation of its sentence."""
    url = word.rstrip(_CLOSING_MARKS)
    closing_marks = word[len(url) :]
    address = Address.parse(url)
    address = address._replace(path=_masked_path(address))
    if _has_secret_parameter(address.fragment):
        address = address._replace(fragment=_MASK)
    if address.has_secret_login:
        address = _with_masked_login(address)
    if address.query:
        address = address._replace(query=_masked_query(address.query))
    return str(address) + closing_marks


def _masked_path(address: Address) -> str:
    segments = address.path.split("/")
    token = address.token_index(is_conda=True)
    if token is not None:
        segments[token] = _MASK
    own_path, inner_address = _split_at("/".join(segments), "://")  # a proxy's path may be a whole other address
    return own_path if inner_address is None else f"{own_path}://{_MASK}"


def _with_masked_login(address: Address) -> Address:
    if "." not in address.host:  # perhaps no host at all, but more of a password that holds both @ and /
        _, _, after_login = str(address).rpartition("@")
        address = Address.parse(f"{address.scheme}://{after_login}")
    return address._replace(login=_MASK)


def _masked_query(query: str) -> str:
    masked = []
    for parameter in query.split("&"):
        name, value = _split_at(parameter, "=")
        masked.append(_MASK if value is None else f"{name}={_MASK}")
    return "&".join(masked)
