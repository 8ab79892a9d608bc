"""Ask rattler, in a child process: it can crash the interpreter at exit, and cannot be interrupted."""

import json
import sys
from pathlib import Path
from typing import Literal, TypedDict, cast

from envbuilder.model.documents import Json
from envbuilder.model.errors import NetworkError, PackageError, UnresolvableError
from envbuilder.registry import failures
from envbuilder.registry.settings import Settings, stall_limit
from envbuilder.system import files, processes

# A channel that was silent for the whole limit gets one more chance.
_ATTEMPTS = 2
_QUOTED_CHARACTERS = 2000  # of a crashed worker's last words

_WORKER = str(Path(__file__).with_name("conda_worker.py"))
# The worker is run as text, so that neither the working directory nor this folder (with its uv.py) can be imported.
_RUN_AS_TEXT = "import sys; del sys.path[0]; exec(open(sys.argv[1], 'rb').read())"

Action = Literal["query", "solve", "install", "list", "provide"]


class CondaRecord(TypedDict):
    """One build of a package, as its channel's index lists it. An unknown hash is empty, an unknown size 0."""

    name: str
    version: str
    build: str
    build_number: int
    depends: list[str]
    url: str
    md5: str
    sha256: str
    size: int


class CondaRelease(TypedDict):
    """One version of a package, and the minors of Python 3 that some build of it takes."""

    name: str
    version: str
    date: str  # of its first build; empty if none says
    minors: list[int]


def ask_rattler(action: Action, settings: Settings, **arguments: object) -> list[CondaRecord]:
    """Call the function of conda_worker.py that `action` names, and return the records that it finds.

    The worker's `Request` says which `arguments` each action takes.
    """
    return cast(list[CondaRecord], _ask(action, settings, arguments))


def ask_for_releases(settings: Settings, **arguments: object) -> list[CondaRelease]:
    """Return the versions that match some specs, the newest of each package first."""
    return cast(list[CondaRelease], _ask("list", settings, arguments))


def _ask(action: Action, settings: Settings, arguments: Json) -> list[Json]:
    request: Json = {
        "cache": str(files.cache()),
        "offline": settings.offline,
        "refresh": settings.refresh,
        "timeout": stall_limit(),
        **arguments,
    }
    for _ in range(_ATTEMPTS):
        answer = _ask_worker(action, request, settings)
        if "result" in answer:
            result: list[Json] = answer["result"]
            return result
        if answer["kind"] != "StalledError":
            kind = UnresolvableError if answer["kind"] == "SolverError" else PackageError
            raise failures.typed_failure(answer["error"].strip(), kind)
    channels = ", ".join(request["channels"])
    raise NetworkError(f"no answer for {stall_limit():g} s, in {_ATTEMPTS} attempts, from the conda channel {channels}")


def _ask_worker(action: Action, request: Json, settings: Settings) -> Json:
    """Run the worker once, and return its answer: a "result", or an "error" and its "kind"."""
    command = [sys.executable, "-c", _RUN_AS_TEXT, _WORKER, action]
    done = processes.run(command, feed=json.dumps(request).encode(), env=settings.conda.environment())
    if done.status != 0:
        last_words = done.errors.strip()[-_QUOTED_CHARACTERS:]
        raise failures.typed_failure(f"rattler {processes.describe_exit(done.status or 0)}: {last_words}", PackageError)
    answer: Json = json.loads(done.output)
    return answer
