"""List the files that the registries offer, and scan each of them only once."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from envbuilder.catalog.scanner import Scan
from envbuilder.model.documents import Json
from envbuilder.model.errors import NetworkError
from envbuilder.model.kinds import PLATFORMS, Platform, Source
from envbuilder.model.redact import public_url
from envbuilder.model.versions import show
from envbuilder.registry import download, web
from envbuilder.registry.conda import CondaRecord, ask_rattler
from envbuilder.registry.logins import with_logins
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import index_url
from envbuilder.system import files
from envbuilder.system.progress import Progress

_WHEEL_ENDINGS: dict[Platform, str] = {"linux-64": r"manylinux\w*_x86_64\.whl$", "win-64": r"win_amd64\.whl$"}
_JSON_OR_ELSE_HTML = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
# "-cp310-" in a wheel's name, or "py310h" in conda's build string.
_PYTHON_TAG = r"(?:-cp|py)([23])(\d+)(?:-|h)"

# Scans the file at the first path, with the second as its scratch folder.
ScanFunction = Callable[[Path, Path], Scan]


class RegistryFile(NamedTuple):
    """A wheel or a conda package that a registry offers."""

    package: str
    version: str
    source: Source
    platform: Platform
    url: str
    artifact: download.Artifact
    # Only a conda channel gives the rest.
    depends: tuple[str, ...] = ()
    build: str = ""
    build_number: int = 0


class _Link(NamedTuple):
    """A file on an index's page for a package."""

    url: str
    sha256: str
    size: int = 0
    is_yanked: bool = False


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[_Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        url, _, digest = (values.get("href") or "").partition("#sha256=")
        if tag == "a" and digest:
            self.links.append(_Link(url, digest, is_yanked="data-yanked" in values))


def list_wheels(package: str, platform: Platform, settings: Settings) -> dict[Version, list[RegistryFile]]:
    """Return the wheels of each final release of a package, the oldest release first. Yanked ones are left out."""
    (page,) = with_logins([f"{index_url(settings)}/{package}/"], settings)
    by_version = defaultdict(list)
    for link in _links_on(page, settings):
        url = urljoin(page, link.url)
        _, _, quoted_name = public_url(url).rpartition("/")
        name = unquote(quoted_name)
        if link.is_yanked or not re.search(_WHEEL_ENDINGS[platform], name):
            continue
        try:
            _, version, _, _ = parse_wheel_filename(name)
        except InvalidWheelFilename:
            continue
        if not version.is_prerelease:
            artifact = download.Artifact(name, link.sha256, link.size)
            by_version[version].append(RegistryFile(package, str(version), "pypi", platform, url, artifact))
    return dict(sorted(by_version.items()))


def _links_on(page: str, settings: Settings) -> list[_Link]:
    """Return the files on a page of the index, in either of its forms, that come with a hash."""
    import requests

    try:
        response = web.get(page, settings.pypi, {"Accept": _JSON_OR_ELSE_HTML})
        if response.status_code == requests.codes.not_found:
            return []
        response.raise_for_status()
        if "json" in response.headers.get("Content-Type", ""):
            return [_link_from_json(file) for file in response.json()["files"] if "sha256" in file["hashes"]]
        parser = _LinkParser()
        parser.feed(response.text)
        return parser.links
    except requests.RequestException as error:
        raise NetworkError(f"cannot list {public_url(page)}: {type(error).__name__}") from None


def _link_from_json(file: Json) -> _Link:
    return _Link(file["url"], file["hashes"]["sha256"], file.get("size") or 0, is_yanked=bool(file.get("yanked")))


def list_conda_packages(specs: Sequence[str], settings: Settings) -> list[RegistryFile]:
    """Return every build in the default channels, for any of our platforms, that matches one of `specs`."""
    channels = [settings.channel_url(channel) for channel in settings.default_channels]
    return [
        _conda_file(record, platform)
        for platform in PLATFORMS
        for record in ask_rattler("query", settings, channels=channels, platform=platform, specs=list(specs))
    ]


def _conda_file(record: CondaRecord, platform: Platform) -> RegistryFile:
    _, _, name = record["url"].rpartition("/")
    return RegistryFile(
        package=record["name"],
        version=record["version"],
        source="conda",
        platform=platform,
        url=record["url"],
        artifact=download.Artifact(name, record["sha256"] or record["md5"], record["size"]),
        depends=tuple(record["depends"]),
        build=record["build"],
        build_number=record["build_number"],
    )


def last_conda_build(builds: Iterable[RegistryFile]) -> RegistryFile:
    """Return the one with the highest build number."""
    return max(builds, key=lambda file: (file.build_number, file.url))


def pythons_named_in(names: Iterable[str]) -> list[str]:
    """Return the Pythons that wheels' file names or conda's build strings are for, the oldest first."""
    pythons = {(int(major), int(minor)) for name in names for major, minor in re.findall(_PYTHON_TAG, name)}
    return [show(python) for python in sorted(pythons)]


def scan_once(file: RegistryFile, scan_file: ScanFunction, settings: Settings, progress: Progress) -> Scan:
    """Return the scan of a registry's file, which is downloaded only if it has never been scanned.

    Scans are kept and downloads are not, so an interrupted run resumes cheaply.
    """
    artifact = file.artifact
    kept = files.cache() / "scans" / f"{artifact.digest}.json"
    with files.exclusive(kept.with_suffix(".lock"), artifact.filename, progress):
        if not kept.exists():
            progress.note(f"scanning {artifact.filename}")
            was_cached = artifact.is_cached()
            progress.expect(artifact.size)
            access = settings.conda if file.source == "conda" else settings.pypi
            path = download.fetch(artifact, file.url, access, progress)
            try:
                files.write_atomically(kept, json.dumps(scan_file(path, kept.parent).to_json()))
            finally:
                if not was_cached:
                    files.remove_tree(path.parent)
    scan = Scan.from_json(json.loads(kept.read_text()))
    # A channel may have patched the dependencies that the package itself states.
    return scan._replace(requires=file.depends or scan.requires)
