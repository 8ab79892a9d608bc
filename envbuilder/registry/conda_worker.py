"""The child side of conda.py: one JSON request on standard input, one JSON answer on standard output."""

import asyncio
import base64
import contextlib
import hashlib
import itertools
import json
import os
import sys
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import unquote, urlsplit

import rattler
from rattler.networking import AddHeadersMiddleware, AuthenticationMiddleware, RetryMiddleware

Json = dict[str, Any]

FRESH_INDEX_SECONDS = 600
REQUEST_SECONDS = 3600  # for a whole request; `_unless_stalled` notices silence much sooner
RETRIES = 4
CHECKS_PER_TIME_LIMIT = 5
BUSY_SHARE = 0.02  # of a processor; a process that uses less is only waiting


class Package(TypedDict):
    """A package to install from a file in the cache."""

    name: str
    version: str
    build: str
    build_number: int
    subdir: str
    depends: list[str]
    sha256: str
    md5: str
    channel: str
    filename: str
    file: str  # its file: address


class Request(TypedDict, total=False):
    """What the parent asks for."""

    # Always:
    cache: str
    offline: bool
    refresh: bool
    timeout: float  # seconds of silence
    platform: str
    # For `query` and `solve`:
    channels: list[str]
    specs: list[str]
    # For `solve`:
    constraints: list[str]
    virtual: list[tuple[str, str, str]]  # the name, version and build of each virtual package
    keep: dict[str, str]  # by name, the file that is preferred to newer ones
    # For `install`:
    packages: list[Package]
    prefix: str


def _index_cache(request: Request) -> Path:
    return Path(request["cache"], "repodata")


def _authorization(login: str) -> dict[str, str]:
    """Return the header for the login in an address. A token may stand there alone."""
    if ":" not in login:
        login += ":"
    return {"Authorization": "Basic " + base64.b64encode(unquote(login).encode()).decode()}


def _connect(request: Request) -> tuple[rattler.Gateway, list[rattler.Channel]]:
    """Return a gateway and the channels to ask through it.

    Passwords go into a header, so that they reach neither the records nor the cache.
    """
    headers_by_host = {}
    channels = []
    for url in request["channels"]:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        if login:
            headers_by_host[parts.hostname] = _authorization(login)
        channels.append(rattler.Channel(parts._replace(netloc=host).geturl()))

    logins: AddHeadersMiddleware | AuthenticationMiddleware
    if headers_by_host:
        logins = AddHeadersMiddleware(lambda host, _path: headers_by_host.get(host))
    else:
        logins = AuthenticationMiddleware()  # whatever rattler's own store holds
    client = rattler.Client([RetryMiddleware(RETRIES), logins], user_agent="envbuilder", timeout=REQUEST_SECONDS)
    config = rattler.SourceConfig(cache_action="force-cache-only" if request["offline"] else "cache-or-fetch")
    return rattler.Gateway(_index_cache(request), config, client=client), channels


def _record_to_json(record: rattler.RepoDataRecord) -> Json:
    """Return what the parent knows as a `CondaRecord`."""
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "build_number": record.build_number,
        "depends": record.depends,
        "url": record.url,
        "md5": record.md5.hex() if record.md5 else "",
        "sha256": record.sha256.hex() if record.sha256 else "",
        "size": record.size or 0,
    }


async def query(request: Request) -> list[Json]:
    """Return every record that matches one of the specs."""
    gateway, channels = _connect(request)
    platform = rattler.Subdir(request["platform"])
    found = await gateway.query(channels, [platform], request["specs"], recursive=False)
    return [_record_to_json(record) for records in found for record in records]


async def solve(request: Request) -> list[Json]:
    """Return a set of packages that meets the specs.

    An index fetched in the last minutes is tried first: many mirrors send no caching headers.
    """
    mark = _fetched_mark(request)
    if not request["refresh"] and _is_fresh(mark):
        from_cache = request.copy()
        from_cache["offline"] = True
        with contextlib.suppress(Exception):
            return await _solve_once(from_cache)
    records = await _solve_once(request)
    if not request["offline"]:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return records


def _fetched_mark(request: Request) -> Path:
    """Return the file whose time says when these channels' indexes were last fetched."""
    indexes = json.dumps([request["channels"], request["platform"]])
    key = hashlib.sha256(indexes.encode()).hexdigest()[:16]
    return _index_cache(request) / f"{key}.fetched"


def _is_fresh(mark: Path) -> bool:
    return mark.exists() and 0 <= time.time() - mark.stat().st_mtime < FRESH_INDEX_SECONDS


async def _solve_once(request: Request) -> list[Json]:
    gateway, channels = _connect(request)
    platforms = [rattler.Subdir(request["platform"]), rattler.Subdir("noarch")]
    kept: dict[str, rattler.RepoDataRecord] = {}
    if request["keep"]:
        found = await gateway.query(channels, platforms, list(request["keep"]), recursive=False)
        for record in itertools.chain.from_iterable(found):
            if request["keep"].get(record.name.normalized) == record.file_name:
                kept[record.name.normalized] = record
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build))
        for name, version, build in request["virtual"]
    ]
    records = await rattler.solve(
        channels,
        [rattler.MatchSpec(spec, strict=False) for spec in request["specs"]],  # as conda reads name=version=build
        gateway=gateway,
        platforms=platforms,
        locked_packages=list(kept.values()),
        virtual_packages=virtual,
        constraints=request["constraints"],
    )
    return [_record_to_json(record) for record in records]


def _record_of(package: Package) -> rattler.RepoDataRecord:
    record = rattler.PackageRecord(
        package["name"],
        package["version"],
        rattler.BuildString(package["build"]),
        package["build_number"],
        package["subdir"],
        depends=package["depends"],
        sha256=bytes.fromhex(package["sha256"]) or None,
        md5=bytes.fromhex(package["md5"]) or None,
    )
    channel = rattler.Channel(package["channel"]).base_url
    return rattler.RepoDataRecord(record, package["filename"], package["file"], channel)


async def install(request: Request) -> None:
    """Make the prefix hold exactly the given packages."""
    await rattler.install(
        [_record_of(package) for package in request["packages"]],
        request["prefix"],
        cache_dir=Path(request["cache"], "conda"),
        platform=rattler.Subdir(request["platform"]),
        show_progress=False,
    )


class StalledError(Exception):
    """Nothing arrived from the channels for the whole time limit."""


def _bytes_in(folder: Path) -> int:
    total = 0
    for place, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # a finished download is renamed
                total += os.path.getsize(os.path.join(place, name))
    return total


async def _unless_stalled(work: Coroutine[Any, Any, list[Json]], request: Request) -> list[Json]:
    """Await `work`, and give up once it is neither receiving an index nor computing.

    rattler can only limit a whole request, and a large index on a slow line rightly takes minutes. The cache also
    grows while this process waits for another that fetches the same index.
    """
    task = asyncio.ensure_future(work)
    interval = request["timeout"] / CHECKS_PER_TIME_LIMIT
    silence = 0.0
    cache_size = None
    while silence < request["timeout"]:
        size_before = cache_size
        computed_before = time.process_time()
        finished, _ = await asyncio.wait([task], timeout=interval)
        if finished:
            return task.result()
        is_computing = time.process_time() - computed_before > interval * BUSY_SHARE
        cache_size = _bytes_in(_index_cache(request))
        if is_computing or cache_size != size_before:
            silence = 0
        else:
            silence += interval
    raise StalledError


async def _perform(action: str, request: Request) -> list[Json]:
    if action == "install":  # from files that are here already, so nothing can stall
        await install(request)
        return []
    work = query(request) if action == "query" else solve(request)
    return await _unless_stalled(work, request)


async def _main() -> None:
    action = sys.argv[-1]
    request = json.load(sys.stdin)
    answer: Json
    try:
        answer = {"result": await _perform(action, request)}
    except Exception as error:  # rattler's exceptions share no base class
        answer = {"error": str(error), "kind": type(error).__name__}
    print(json.dumps(answer), flush=True)
    os._exit(0)  # py-rattler's threads sometimes crash a normal exit


if __name__ == "__main__":
    asyncio.run(_main())
