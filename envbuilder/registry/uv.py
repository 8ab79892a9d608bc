"""Run uv with the user's registries and nothing else of their uv configuration."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path

from envbuilder.model.errors import MissingSettingError, PackageError, UnresolvableError
from envbuilder.registry import failures
from envbuilder.registry.places import is_local, local_path
from envbuilder.registry.settings import Settings, stall_limit
from envbuilder.system import files, processes

# Any other UV_ variable (an override, a cut-off date) would change a lock without being one of its inputs.
_PASSED_ON = (
    *("UV_CONCURRENT", "UV_HTTP_", "UV_LOCK_TIMEOUT", "UV_LINK_MODE", "UV_GIT_LFS"),
    *("UV_CREDENTIALS_DIR", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
)
_NO_SOLUTION = 1  # uv exits with 2 when the fault is not in the requirements
_FINDING = threading.Lock()


def _program() -> str:
    from uv import find_uv_bin

    with _FINDING:  # it asks sysconfig, whose first use is not safe in two threads at once
        return os.fsdecode(find_uv_bin())


def has_local_extras(settings: Settings) -> bool:
    return any(map(is_local, settings.extra_indexes + settings.find_links))


def run_uv(
    arguments: list[str],
    settings: Settings,
    *,
    cwd: Path | None = None,
    feed: str = "",
    local_extras: bool = True,
    variables: Mapping[str, str] | None = None,
) -> str:
    """Addresses go through the environment, where other users of the machine cannot read their passwords."""

    def usable(urls: list[str]) -> list[str]:
        wanted = local_extras or settings.no_index
        return [url for url in urls if not is_local(url) or (wanted and local_path(url).exists())]

    env = {k: v for k, v in settings.pypi.environment().items() if not k.startswith("UV_") or k.startswith(_PASSED_ON)}
    chosen = {
        "UV_DEFAULT_INDEX": settings.index,
        "UV_INDEX": " ".join(usable(settings.extra_indexes)),
        "UV_FIND_LINKS": ",".join(usable(settings.find_links)),
        "UV_INSECURE_HOST": " ".join(settings.pypi.trusted_hosts),
        "UV_INDEX_STRATEGY": settings.index_strategy,
        "UV_KEYRING_PROVIDER": "subprocess" if settings.keyring else "",
        "UV_NO_GITHUB_FAST_PATH": "1",  # else it also asks GitHub's API, a host that the user never named
        "UV_HTTP_TIMEOUT": env.get("UV_HTTP_TIMEOUT") or str(max(1, round(stall_limit()))),
    }
    env |= {name: value for name, value in chosen.items() if value}
    env |= variables or {}
    if env.get("UV_LINK_MODE") == "symlink":  # an environment must outlive the cache
        del env["UV_LINK_MODE"]
    for name in ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"):
        env.pop(name, None)
    options = ["--no-config", "--no-python-downloads", "--color=never", f"--cache-dir={files.cache() / 'uv'}"]
    options += ["--offline"] if settings.offline else []
    command = [_program(), *options, *arguments]
    if arguments[0] == "pip":
        command += ["--no-index"] if settings.no_index else []
        command += ["--refresh"] if settings.refresh and not settings.offline else []
    status, output, errors = processes.run(command, feed=feed.encode(), env=env, cwd=cwd)
    if status != 0 and failures.lacks_system_certificates(errors) and not settings.pypi.ca_bundle:
        # pip and rattler trust the system's store, and uv only when asked.
        status, output, errors = processes.run([*command, "--system-certs"], feed=feed.encode(), env=env, cwd=cwd)
    if status != 0:
        lines = [line for line in errors.splitlines() if not line.startswith(("warning:", "Using "))]
        said = "\n".join(lines).strip().removeprefix("error: ") or f"uv {processes.describe_exit(status or 0)}"
        is_unresolvable = arguments[:2] == ["pip", "compile"] and status == _NO_SOLUTION
        raise failures.typed_failure(said, UnresolvableError if is_unresolvable else PackageError)
    return output


def index_url(settings: Settings) -> str:
    """The user's index, else the default that uv documents."""
    if settings.index:
        return settings.index
    found = re.search(r"by default: <?(https://[^\s>)]+)", run_uv(["help", "pip", "compile"], settings))
    if not found:
        raise MissingSettingError("no package index is configured", hint="set UV_DEFAULT_INDEX")
    return found[1]
