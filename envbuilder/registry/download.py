"""Fetch one file into the content-addressed cache: resumed, retried within a limit, and hash-checked."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envbuilder.model.errors import EnvbuilderError, NetworkError, PackageGoneError
from envbuilder.model.redact import public_url
from envbuilder.registry.places import local_path
from envbuilder.registry.settings import Access
from envbuilder.registry.web import get
from envbuilder.system import files
from envbuilder.system.files import read_chunks
from envbuilder.system.progress import SILENT, Progress

ATTEMPTS = 5
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Artifact:
    """A file known by its hash. Old conda packages have only an md5."""

    filename: str
    digest: str
    size: int = 0

    @property
    def path(self) -> Path:
        return files.cache() / "files" / self.digest[:32] / self.filename

    def hasher(self) -> hashlib._Hash:
        return hashlib.md5(usedforsecurity=False) if len(self.digest) == 32 else hashlib.sha256()

    def matches(self, path: Path) -> bool:
        hasher = self.hasher()
        for chunk in read_chunks(path):
            hasher.update(chunk)
        return hasher.hexdigest() == self.digest

    def _stamp(self) -> str:
        status = self.path.stat()
        return f"{self.digest} {status.st_size} {status.st_mtime_ns}"

    def is_cached(self) -> bool:
        """Hashing gigabytes on each install is slow, so a file is hashed again only if it was written since."""
        with contextlib.suppress(OSError, ValueError):
            if self.path.with_name("checked").read_text() == self._stamp():
                return True
        if not (self.path.is_file() and self.matches(self.path)):
            return False
        self.path.with_name("checked").write_text(self._stamp())
        return True

    def admit(self, checked: Path) -> None:
        """Move a file whose hash was just checked into the cache."""
        os.replace(checked, self.path)
        self.path.with_name("checked").write_text(self._stamp())


class _Retry(Exception):
    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


def _gone(artifact: Artifact, url: str) -> EnvbuilderError:
    return PackageGoneError(
        f"{artifact.filename} is gone from the registry ({public_url(url)})",
        hint="choose builds that exist with `envbuilder lock --upgrade`, or install a colleague's `envbuilder bundle`",
    )


def _open(artifact: Artifact, url: str, access: Access, start: int) -> tuple[int, int, Iterator[bytes]]:
    """The offset at which the answer starts, the whole file's size, and the bytes."""

    if url.startswith("file:"):
        if not local_path(url).is_file():
            raise _gone(artifact, url)
        return 0, local_path(url).stat().st_size, read_chunks(local_path(url))
    response = get(url, access, {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {}))
    status = response.status_code
    if status in (200, 206):
        offset = start if status == 206 else 0
        return offset, offset + (response.raw.length_remaining or 0), response.iter_content(_CHUNK)
    response.close()
    if status == 416:
        return start, start, iter(())
    if status in (404, 410):
        raise _gone(artifact, url)
    if status in (408, 429) or status >= 500:
        asked = response.headers.get("Retry-After", "")
        raise _Retry(f"HTTP {status}", min(int(asked), 60) if asked.isdecimal() else 0)
    raise NetworkError(
        f"the registry refused {artifact.filename} with HTTP {status} ({public_url(url)})",
        hint="check the mirror and the proxy in your .condarc, pip.conf or uv.toml",
    )


def fetch(artifact: Artifact, url: str, access: Access, progress: Progress = SILENT) -> Path:
    """The caller has already announced `artifact.size` to `progress`."""
    import requests

    with files.exclusive(artifact.path.with_name("lock"), artifact.filename):
        if artifact.is_cached():
            progress.advance(artifact.size)
            return artifact.path
        partial = artifact.path.with_name("partial")
        partial.touch()
        announced, shown, failures, furthest = artifact.size, 0, 0, 0
        while True:
            try:
                offset, size, chunks = _open(artifact, url, access, partial.stat().st_size)
                if not announced:
                    announced = size
                    progress.expect(size)
                progress.advance(offset - shown)
                shown, hasher = offset, artifact.hasher()
                for chunk in read_chunks(partial) if offset else ():
                    hasher.update(chunk)
                with partial.open("ab" if offset else "wb") as stream:
                    for chunk in chunks:
                        stream.write(chunk)
                        hasher.update(chunk)
                        shown += len(chunk)
                        progress.advance(len(chunk))
                if hasher.hexdigest() == artifact.digest:
                    artifact.admit(partial)
                    return artifact.path
                partial.write_bytes(b"")
                raise _Retry(f"its hash is {hasher.hexdigest()}, not the locked {artifact.digest}")
            except requests.RequestException as error:
                # The library's own text repeats the address, token and all.
                problem = _Retry(f"the connection failed or stalled ({type(error).__name__})")
            except _Retry as retry:
                problem = retry
            # A line that keeps dropping but gets further each time is worth staying with.
            failures = 1 if partial.stat().st_size > furthest else failures + 1
            furthest = max(furthest, partial.stat().st_size)
            if failures >= ATTEMPTS:
                raise NetworkError(
                    f"could not download {artifact.filename} from {public_url(url)} in {ATTEMPTS} attempts: {problem}",
                    hint="check the network, proxy or mirror and run the command again; finished files are kept",
                )
            time.sleep(max(problem.wait, 0.1 * 2**failures))
