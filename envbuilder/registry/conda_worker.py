"""The child side of conda.py: one JSON request on standard input, one JSON answer on standard output."""

import asyncio
import base64
import contextlib
import hashlib
import json
import os
import sys
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import rattler
from rattler.networking import AddHeadersMiddleware, AuthenticationMiddleware, RetryMiddleware

Json = dict[str, Any]

INDEX_SECONDS = 600
REQUEST_SECONDS = 3600  # for a whole request; `_unless_stalled` notices silence much sooner


def _sources(request: Json) -> tuple[rattler.Gateway, list[rattler.Channel]]:
    """Passwords go into a header, so that they reach neither the records nor the cache."""
    secrets, channels = {}, []
    for url in request["channels"]:
        parts = urlsplit(url)
        user, _, host = parts.netloc.rpartition("@")
        if user:
            pair = unquote(user if ":" in user else user + ":")
            secrets[parts.hostname] = {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}
        channels.append(rattler.Channel(parts._replace(netloc=host).geturl()))
    login = AddHeadersMiddleware(lambda host, _: secrets.get(host)) if secrets else AuthenticationMiddleware()
    client = rattler.Client([RetryMiddleware(4), login], user_agent="envbuilder", timeout=REQUEST_SECONDS)
    config = rattler.SourceConfig(cache_action="force-cache-only" if request["offline"] else "cache-or-fetch")
    return rattler.Gateway(Path(request["cache"], "repodata"), config, client=client), channels


def _describe(record: rattler.RepoDataRecord) -> Json:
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


async def query(request: Json) -> list[Json]:
    gateway, channels = _sources(request)
    found = await gateway.query(channels, [request["platform"]], request["specs"], recursive=False)
    return [_describe(record) for records in found for record in records]


async def solve(request: Json) -> list[Json]:
    """An index fetched in the last minutes is tried first: many mirrors send no caching headers."""
    source = hashlib.sha256(json.dumps([request["channels"], request["platform"]]).encode()).hexdigest()[:16]
    fetched = Path(request["cache"], "repodata", f"{source}.fetched")
    if not request["refresh"] and fetched.exists() and 0 <= time.time() - fetched.stat().st_mtime < INDEX_SECONDS:
        with contextlib.suppress(Exception):
            return await _solve(request | {"offline": True})
    records = await _solve(request)
    if not request["offline"]:
        fetched.parent.mkdir(parents=True, exist_ok=True)
        fetched.touch()
    return records


async def _solve(request: Json) -> list[Json]:
    gateway, channels = _sources(request)
    platforms = [rattler.Subdir(request["platform"]), rattler.Subdir("noarch")]
    kept: list[rattler.RepoDataRecord] = []
    if request["keep"]:
        found = await gateway.query(channels, platforms, list(request["keep"]), recursive=False)
        same = (r for records in found for r in records if request["keep"].get(r.name.normalized) == r.file_name)
        kept = list({record.name.normalized: record for record in same}.values())
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build))
        for name, version, build in request["virtual"]
    ]
    records = await rattler.solve(
        channels,
        [rattler.MatchSpec(spec, strict=False) for spec in request["specs"]],  # as conda reads name=version=build
        gateway=gateway,
        platforms=platforms,
        locked_packages=kept,
        virtual_packages=virtual,
        constraints=request["constraints"],
    )
    return [_describe(record) for record in records]


async def install(request: Json) -> None:
    records = []
    for package in request["packages"]:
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
        records.append(rattler.RepoDataRecord(record, package["filename"], package["file"], channel))
    await rattler.install(
        records,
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


async def _unless_stalled(work: Coroutine[Any, Any, Any], request: Json) -> Any:
    """Await `work`, and give up once it is neither receiving an index nor computing.

    rattler can only limit a whole request, and a large index on a slow line rightly takes minutes. The cache also
    grows while this process waits for another that fetches the same index.
    """
    task, limit = asyncio.ensure_future(work), request["timeout"]
    interval, silence, size = limit / 5, 0.0, None
    while silence < limit:
        size_before, computed_before = size, time.process_time()
        finished, _ = await asyncio.wait([task], timeout=interval)
        if finished:
            return task.result()
        is_computing = time.process_time() - computed_before > interval / 50
        size = _bytes_in(Path(request["cache"], "repodata"))
        silence = 0 if is_computing or size != size_before else silence + interval
    raise StalledError


async def _main() -> None:
    action, request = sys.argv[2], json.load(sys.stdin)
    try:
        if action == "install":  # from files that are here already
            await install(request)
            answer: Json = {"result": None}
        else:
            work = query(request) if action == "query" else solve(request)
            answer = {"result": await _unless_stalled(work, request)}
    except Exception as error:  # rattler's exceptions share no base class
        answer = {"error": str(error), "kind": type(error).__name__}
    print(json.dumps(answer), flush=True)
    os._exit(0)  # py-rattler's threads sometimes crash a normal exit


if __name__ == "__main__":
    asyncio.run(_main())
