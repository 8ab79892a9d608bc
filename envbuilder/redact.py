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
