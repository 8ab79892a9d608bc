"""Keep credentials out of locks, logs, errors and reports."""

from __future__ import annotations

import re

_USERINFO = r"(?<=://)(?!git@)[^/\s'\"]{1,2000}@"
_CONDA_TOKEN = r"(://[^/\s]{1,300})/t/[^/\s]+(?=/)"
_QUERY_SECRET = r"(?i)([?&][\w-]{0,40}(?:token|signature|credential|key|password|secret)=)[^&\s'\")]+"


def redact(text: str) -> str:
    if "://" not in text:
        return text
    text = re.sub(_USERINFO, "***@", text)
    text = re.sub(_CONDA_TOKEN, r"\1/t/***", text)
    return re.sub(_QUERY_SECRET, r"\1***", text)


def public_url(url: str) -> str:
    """The address without user, password, conda token or query."""
    return re.sub(_CONDA_TOKEN, r"\1", re.sub(_USERINFO, "", url)).partition("?")[0]


def direct_url(url: str) -> str:
    """A package's own address: whole, since its query may say which file is meant, unless it holds a credential."""
    place, mark, fragment = url.partition("#")
    return url if redact(place) == place else public_url(place) + mark + fragment


def anonymise(text: str) -> str:
    """For a public report: also without user names, host names, addresses and anything shaped like a token."""
    import getpass
    import socket

    text = redact(text)
    try:
        user = getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container user with no name
        user = ""
    names = dict.fromkeys(re.findall(r"(?:/home|/Users|[\\/]Users)[\\/]+([^\\/\n:'\"]{1,64})[\\/]", text), "USER") | {
        user: "USER"
    }
    hosts = re.findall(r"(?:hostname: |information for host: |running on this host \(|\w@)([\w.-]{2,253})", text)
    names |= dict.fromkeys([*hosts, socket.gethostname(), socket.gethostname().partition(".")[0]], "HOST")
    text = re.sub(r"[\w.+-]{1,64}@(?=\w)", "USER@", text)
    for pattern, stand_in in (
        (
            r"(?i)\b([\w-]{0,40}(?:token|secret|password|passwd|api[_-]?key|access[_-]?key)\w{0,20}[\"']?\s?[=:]\s?)\S+",
            r"\1***",
        ),
        (r"(?i)\b(bearer|basic) [\w.~+/=-]{12,}", r"\1 ***"),
        (r"\b(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox\w-|pypi-|AKIA)[\w-]{12,}", "***"),
        (r"\b(GPU|MIG)-[\da-f]{8}-[\da-f-]+", r"\1-***"),
    ):
        text = re.sub(pattern, stand_in, text)
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z\d]){re.escape(name)}(?![A-Za-z\d])", names[name], text)
    return text
