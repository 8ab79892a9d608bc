"""Find the builds that the catalogue covers, and scan each once."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from envbuilder.catalog.scanner import ANY_BINARY, scan
from envbuilder.cuda.names import CORE_FILES
from envbuilder.model.documents import Json
from envbuilder.model.errors import NetworkError
from envbuilder.model.redact import public_url
from envbuilder.registry import download, web
from envbuilder.registry.conda import ask_rattler
from envbuilder.registry.logins import with_logins
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import index_url
from envbuilder.system import files
from envbuilder.system.progress import Progress

OLDEST = Version("1.3")
_WHEEL_PLATFORMS = {"linux-64": r"manylinux\w*_x86_64\.whl$", "win-64": r"win_amd64\.whl$"}


@dataclass
class Listing:
    """One file of a registry."""

    package: str
    version: str
    source: str
    platform: str
    url: str
    artifact: download.Artifact
    depends: list[str] = field(default_factory=list)
    # For TensorFlow: the Pythons of each patch of the same minor.
    patches: dict[str, list[str]] = field(default_factory=dict)


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.files: list[Json] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        url, _, digest = (values.get("href") or "").partition("#sha256=")
        if tag == "a" and digest:
            self.files.append({"url": url, "hashes": {"sha256": digest}, "yanked": "data-yanked" in values})


def wheels(package: str, platform: str, settings: Settings) -> dict[Version, list[Listing]]:
    """A package's final releases that are not yanked, by version."""
    import requests

    (page,), links = with_logins([f"{index_url(settings)}/{package}/"], settings), _Links()
    try:
        response = web.get(page, settings.pypi, {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"})
        if response.status_code == 404:
            return {}
        response.raise_for_status()
        is_json = "json" in response.headers.get("Content-Type", "")
        links.feed("" if is_json else response.text)
        entries = response.json()["files"] if is_json else links.files
    except requests.RequestException as error:
        raise NetworkError(f"cannot list {public_url(page)}: {type(error).__name__}") from None
    found = defaultdict(list)
    for entry in entries:
        url = urljoin(page, entry["url"])
        name = unquote(public_url(url).rpartition("/")[2])
        if re.search(_WHEEL_PLATFORMS[platform], name) and not entry.get("yanked"):
            try:
                version = parse_wheel_filename(name)[1]
            except InvalidWheelFilename:
                continue
            if not version.is_prerelease:
                artifact = download.Artifact(name, entry["hashes"]["sha256"], entry.get("size") or 0)
                found[version].append(Listing(package, str(version), "pypi", platform, url, artifact))
    return dict(sorted(found.items()))


def pythons_of(names: list[str]) -> list[str]:
    found = {(int(a), int(b)) for name in names for a, b in re.findall(r"(?:-cp|py)([23])(\d+)(?:-|h)", name)}
    return [f"{major}.{minor}" for major, minor in sorted(found)]


def tensorflow_wheels(settings: Settings) -> list[Listing]:
    """The last patch of every minor, for each platform."""
    chosen: dict[tuple[str, tuple[int, ...]], Listing] = {}
    for platform in _WHEEL_PLATFORMS:
        for package in ("tensorflow-gpu", "tensorflow"):
            for version, listings in wheels(package, platform, settings).items():
                if version >= OLDEST and (version < Version("2.1")) == (package == "tensorflow-gpu"):
                    key = (platform, version.release[:2])
                    last = max(listings, key=lambda listing: listing.artifact.filename)
                    last.patches = dict(chosen[key].patches) if key in chosen else {}
                    last.patches[str(version)] = pythons_of([listing.artifact.filename for listing in listings])
                    chosen[key] = last
    return list(chosen.values())


def library_wheels(requirements: set[str], settings: Settings) -> list[Listing]:
    """Every cuDNN and cuBLAS wheel that one of `requirements` can resolve to."""
    wanted = defaultdict(list)
    for requirement in map(Requirement, requirements):
        if re.match(r"nvidia-(cudnn|cublas)\b", name := canonicalize_name(requirement.name)):
            wanted[name].append(requirement.specifier)
    return [
        listings[-1]
        for name, specifiers in sorted(wanted.items())
        for version, listings in wheels(name, "linux-64", settings).items()
        if any(version in specifier for specifier in specifiers)
    ]


def conda_packages(settings: Settings) -> list[Listing]:
    """The last build of each toolkit, cuDNN, cuBLAS and GPU TensorFlow, for each CUDA that it is made for."""
    channels = [settings.channel_url(channel) for channel in settings.default_channels]
    specs = ["cudatoolkit", "cudnn", "libcudnn", "libcublas <13", "tensorflow-base * cuda*"]
    groups: dict[tuple[str, ...], list[Json]] = defaultdict(list)
    for platform in _WHEEL_PLATFORMS:
        for record in ask_rattler("query", settings, channels=channels, platform=platform, specs=specs):
            cuda = conda_cuda(record["depends"])
            is_wrapper = any(spec.startswith("libcudnn") for spec in record["depends"]) and record["name"] == "cudnn"
            if not is_wrapper and not cuda.startswith("13"):
                groups[platform, record["name"], record["version"], cuda].append(record)
    found = []
    for (platform, name, version, _), records in sorted(groups.items()):
        last = max(records, key=lambda record: (record["build_number"], record["url"]))
        artifact = download.Artifact(last["url"].rpartition("/")[2], last["sha256"] or last["md5"], last["size"])
        patches = {version: pythons_of([record["build"] for record in records])}
        found.append(Listing(name, version, "conda", platform, last["url"], artifact, last["depends"], patches))
    return found


def conda_cuda(depends: list[str]) -> str:
    """The CUDA that a conda package asks for: "10.1", or "11" where any 11 will do."""
    for spec in sorted(depends, reverse=True):
        if found := re.match(r"(?:cudatoolkit|cuda-version) (>=)?(\d+)(\.\d+)?", spec):
            return found[2] + ("" if found[3] is None or (found[1] and found[3] == ".0") else found[3])
    return ""


def scanned(listing: Listing, settings: Settings, progress: Progress) -> Json:
    """The scan of a listed file. Scans are kept and downloads are not, so an interrupted run resumes cheaply."""
    artifact = listing.artifact
    kept = files.cache() / "scans" / f"{artifact.digest}.json"
    with files.exclusive(kept.with_suffix(".lock"), artifact.filename, progress):
        if not kept.exists():
            progress.note(f"scanning {artifact.filename}")
            was_cached = artifact.is_cached()
            progress.expect(artifact.size)
            path = download.fetch(artifact, listing.url, getattr(settings, listing.source), progress)
            is_tensorflow = listing.package.startswith("tensorflow")
            only = (
                ANY_BINARY
                if is_tensorflow
                else CORE_FILES["cudnn"]
                if "cudnn" in listing.package
                else CORE_FILES["cublas"]
            )
            try:
                files.write_atomically(kept, json.dumps(asdict(scan(path, only, kept.parent))))
            finally:
                if not was_cached:
                    files.remove_tree(path.parent)
    result: Json = json.loads(kept.read_text())
    return result
