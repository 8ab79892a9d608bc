"""Turn a failure of uv or rattler into one of our error types.

Both run in other processes and hand back only text. This is the one place that reads it. It looks for the HTTP
status and the system's error number that they quote. A certificate error has neither, and is known by its words.
"""

from __future__ import annotations

import errno
import os
from http import HTTPStatus

from envbuilder.model.errors import DiskFullError, EnvbuilderError, LoginRefusedError, PackageError

REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
LOGIN_HINT = "check the login in your .condarc, pip.conf, uv.toml or .netrc; a token may have expired"
# Rust programs end a system error with its number, and Python programs begin with it.
_FULL_NUMBERS = (39, 112) if os.name == "nt" else (errno.ENOSPC, errno.EDQUOT)
_FULL_SIGNS = [sign for number in _FULL_NUMBERS for sign in (f"(os error {number})", f"[Errno {number}]")]


def typed_failure(output: str, otherwise: type[PackageError]) -> EnvbuilderError:
    """The error for a tool that failed with `output`: a full disk, a refused login, or `otherwise`."""
    if any(sign in output for sign in _FULL_SIGNS):
        return DiskFullError(f"the disk or quota is full: {output}")
    if any(f"{status.value} {status.phrase}" in output for status in REFUSALS):
        return LoginRefusedError(f"a registry refused the login:\n{output}", hint=LOGIN_HINT)
    return otherwise(output)


def lacks_system_certificates(output: str) -> bool:
    """Whether uv refused a certificate, which the system's store may know."""
    return "invalid peer certificate" in output
