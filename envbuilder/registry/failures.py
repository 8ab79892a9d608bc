"""Turn a failure of uv or rattler into one of our error types.

Both run in other processes and hand back only text. This is the one place that reads it. It looks for the HTTP
status and the system's error number that they quote. A certificate error has neither, and is known by its words.
"""

import errno
import os
from http import HTTPStatus

from envbuilder.model.errors import DiskFullError, EnvbuilderError, LoginRefusedError, PackageError

REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
LOGIN_HINT = "check the login in your .condarc, pip.conf, uv.toml or .netrc; a token may have expired"
_WINDOWS_FULL_DISK = (39, 112)  # ERROR_HANDLE_DISK_FULL, ERROR_DISK_FULL
_FULL_DISK = _WINDOWS_FULL_DISK if os.name == "nt" else (errno.ENOSPC, errno.EDQUOT)


def typed_failure(output: str, otherwise: type[PackageError]) -> EnvbuilderError:
    """Return the error for a tool that failed with `output`: a full disk, a refused login, or `otherwise`."""
    if any(_quotes_system_error(output, number) for number in _FULL_DISK):
        return DiskFullError(f"the disk or quota is full: {output}")
    if any(f"{status.value} {status.phrase}" in output for status in REFUSALS):
        return LoginRefusedError(f"a registry refused the login:\n{output}", hint=LOGIN_HINT)
    return otherwise(output)


def _quotes_system_error(output: str, number: int) -> bool:
    # Rust programs end a system error with its number, and Python programs begin with it.
    return f"(os error {number})" in output or f"[Errno {number}]" in output


def lacks_system_certificates(output: str) -> bool:
    """Return whether uv refused a certificate, which the system's store may know."""
    return "invalid peer certificate" in output
