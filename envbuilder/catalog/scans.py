"""The file that holds scans: the packaged ones, and the user's own catalog.json. Its rows become values here."""

import datetime
import functools
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from envbuilder.catalog.model import Build, GpuCode, Library
from envbuilder.model.dates import parse_date
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, NewerFormatError
from envbuilder.model.kinds import PLATFORMS, Framework, LibraryKind, Platform, Source
from envbuilder.model.versions import numbers
from envbuilder.system import files
from envbuilder.system.textio import parse_json, read_project_file

CATALOG_FORMAT = 2  # only a file that holds PyTorch, JAX or a build for ARM has it
_FIRST_FORMAT = 1
BUILDS_FILE = "builds.json"  # in a framework's folder of data
_BUILDS_KEY, _RELEASES_KEY, _LIBRARIES_KEY = "tensorflow", "releases", "libraries"


class CodeRow(TypedDict):
    sass: str  # architectures, with spaces between them
    ptx: str
    isa: str


class FileRow(TypedDict):
    """What is stored of any scanned file."""

    package: str
    version: str
    source: Source
    platform: Platform
    file: str
    sha256: str | None
    glibc: str | None


class BuildRow(FileRow):
    """A build of TensorFlow, which speaks for its whole minor release."""

    patches: dict[str, list[str]]
    code: CodeRow | None
    embedded: CodeRow | None
    cuda: str | None
    cudnn: str | None
    loads: list[str]
    requires: list[str]
    conda_build: str


class ReleaseRow(FileRow):
    """One release of PyTorch or JAX for one platform and one CUDA. Each has a row, since patches change their pins."""

    framework: Framework
    date: str  # empty if the index does not say
    pythons: list[str]
    code: CodeRow | None
    inherits: str  # the patch whose scan gives its code; empty if it was scanned itself
    cuda: str
    cudnn: str
    requires: list[str]  # all that an install for a GPU asks for


class LibraryRow(FileRow):
    kind: LibraryKind
    cuda: str
    code: CodeRow


class Scans(NamedTuple):
    """The rows of one file."""

    builds: list[BuildRow]
    libraries: list[LibraryRow]
    date: str = ""
    dates: Mapping[str, str] = {}  # the day of each release that the builds speak for, where it is known
    releases: Sequence[ReleaseRow] = ()

    @property
    def rows(self) -> list[FileRow]:
        return [*self.builds, *self.releases, *self.libraries]

    def releases_of(self, framework: Framework) -> list[ReleaseRow]:
        return [row for row in self.releases if row["framework"] == framework]


def joined(*parts: Scans) -> Scans:
    """Return the rows of all `parts`, in order."""
    return Scans(
        builds=[row for part in parts for row in part.builds],
        libraries=[row for part in parts for row in part.libraries],
        date=max((part.date for part in parts), default=""),
        dates={version: day for part in parts for version, day in part.dates.items()},
        releases=[row for part in parts for row in part.releases],
    )


def users_file() -> Path:
    """Return the path of the user's own additions to the catalogue."""
    return files.shared_home() / "catalog.json"


def read_packaged_scans(path: Path) -> Scans:
    """Read a file that ships with envbuilder, and so needs no checking."""
    return _scans_in(json.loads(path.read_bytes()))


def _scans_in(document: Json) -> Scans:
    if document["version"] != _FIRST_FORMAT:  # it leaves out an empty table
        document = {_BUILDS_KEY: [], _LIBRARIES_KEY: [], **document}
    releases = document.get(_RELEASES_KEY, [])
    return Scans(document[_BUILDS_KEY], document[_LIBRARIES_KEY], str(document["date"]), releases=releases)


def read_users_scans() -> Scans:
    """Read the user's own catalogue, which is empty until `catalog add` or `catalog update` writes it."""
    path = users_file()
    if not path.exists():
        return Scans([], [])
    document = parse_json(read_project_file(path), str(path))
    if not isinstance(document, dict) or "version" not in document:
        raise InputError("not a catalogue", where=str(path), hint="delete it and run `envbuilder catalog update`")
    if document["version"] not in (_FIRST_FORMAT, CATALOG_FORMAT):
        raise NewerFormatError("catalogue", document["version"], CATALOG_FORMAT, where=str(path))
    try:
        dates = {version: parse_date(day, str(path)) for version, day in document.get("dates", {}).items()}
        return _scans_in(document)._replace(dates=dates)
    except (KeyError, AttributeError) as error:
        raise damaged_entry(error) from None


def damaged_entry(error: Exception) -> InputError:
    """Return the error for a row of the user's catalogue that lacks a field, or has one of another type."""
    hint = "delete the file and run `envbuilder catalog update`"
    return InputError(f"a catalogue entry is damaged ({error!r})", where=str(users_file()), hint=hint)


def updated(known: Scans, found: Scans) -> Scans:
    """Return the rows of both. One that was found replaces the known one that stood for the same releases."""
    builds = {_place_of_build(row): row for row in (*known.builds, *found.builds)}
    libraries = {_place_of_library(row): row for row in (*known.libraries, *found.libraries)}
    releases = distinct_releases([*known.releases, *found.releases])
    return Scans(list(builds.values()), list(libraries.values()), releases=releases)


def distinct_releases(rows: Iterable[ReleaseRow]) -> list[ReleaseRow]:
    """Return one row for each package, version and platform. Of two, the later wins."""
    return list({(row["package"], row["version"], row["platform"]): row for row in rows}.values())


def _place_of_build(row: BuildRow) -> Hashable:
    """Return what a row stands for: a minor release on PyPI, and one release for one CUDA in conda."""
    if row["source"] == "pypi":
        return row["source"], row["platform"], row["package"], numbers(row["version"])[:2]
    return row["source"], row["platform"], row["version"], row["conda_build"]


def _place_of_library(row: LibraryRow) -> Hashable:
    return row["source"], row["platform"], row["package"], row["version"], row["cuda"]


def write_scans(path: Path, *parts: Scans) -> None:
    """Write the rows of all `parts`. Of two rows for one file, the later wins."""
    scans = joined(*parts)
    tables: dict[str, Sequence[FileRow]] = {_BUILDS_KEY: scans.builds, _LIBRARIES_KEY: scans.libraries}
    version = _FIRST_FORMAT
    if scans.releases or any(row["platform"] not in PLATFORMS for row in scans.libraries):
        version = CATALOG_FORMAT
        tables[_RELEASES_KEY] = distinct_releases(scans.releases)
        tables = {key: rows for key, rows in tables.items() if rows}
    head = f'"version": {version}, "date": "{datetime.date.today()}"'
    if scans.dates:
        head += f', "dates": {json.dumps(scans.dates)}'
    files.write_atomically(path, "{" + ",\n".join([head, *(_table(*each) for each in tables.items())]) + "}\n")


def _table(key: str, rows: Iterable[FileRow]) -> str:
    """Return a table's JSON with one row a line, so that a new release is a small diff."""
    distinct = {(row["file"], row["platform"]): row for row in rows}.values()
    ordered = sorted(
        distinct, key=lambda row: (row["source"], row["platform"], row["package"], numbers(row["version"]))
    )
    return f'"{key}": [\n' + ",\n".join(map(json.dumps, ordered)) + "\n]"


def code_from_row(row: CodeRow | None) -> GpuCode | None:
    if not row:
        return None
    return _parse_code(row["sass"], row["ptx"], row["isa"])


@functools.lru_cache(maxsize=1024)
def _parse_code(sass: str, ptx: str, isa: str) -> GpuCode:
    """Return the GPU code that a row lists. It is cached, since most binaries hold the same as others."""
    return GpuCode(tuple(sass.split()), tuple(ptx.split()), numbers(isa))


def build_from_row(row: BuildRow, framework: Framework) -> Build:
    return Build(
        framework=framework,
        package=row["package"],
        version=row["version"],
        source=row["source"],
        platform=row["platform"],
        grade="scanned",
        origin=_origin(row),
        patches=row["patches"],
        code=code_from_row(row["code"]),
        embedded=code_from_row(row["embedded"]),
        cuda=numbers(row["cuda"] or "")[:2],
        cudnn=numbers(row["cudnn"] or ""),
        loads=tuple(row["loads"]),
        requires=tuple(row["requires"]),
        glibc=numbers(row["glibc"] or ""),
        conda_build=row["conda_build"],
    )


def build_from_release(row: ReleaseRow) -> Build:
    return Build(
        framework=row["framework"],
        package=row["package"],
        version=row["version"],
        source=row["source"],
        platform=row["platform"],
        grade="scanned",
        origin=_origin(row),
        patches={row["version"]: row["pythons"]},
        code=code_from_row(row["code"]),
        cuda=numbers(row["cuda"])[:2],
        cudnn=numbers(row["cudnn"]),
        requires=tuple(row["requires"]),
        glibc=numbers(row["glibc"] or ""),
        inherits=row["inherits"],
    )


def library_from_row(row: LibraryRow) -> Library:
    return Library(
        kind=row["kind"],
        package=row["package"],
        version=row["version"],
        source=row["source"],
        platform=row["platform"],
        cuda=numbers(row["cuda"]),
        grade="scanned",
        origin=_origin(row),
        code=code_from_row(row["code"]) or GpuCode(),
        unpacks_fast=not row["file"].endswith(".tar.bz2"),
        glibc=numbers(row["glibc"] or ""),
    )


def _origin(row: FileRow) -> str:
    return f"{row['file']}, sha256 {row['sha256']}" if row["sha256"] else row["file"]
