"""The file that holds scans: the packaged ones, and the user's own catalog.json. Its rows become values here."""

import datetime
import json
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypedDict

from envbuilder.catalog.model import Build, GpuCode, Library
from envbuilder.model.dates import parse_date
from envbuilder.model.errors import InputError, NewerFormatError
from envbuilder.model.kinds import Framework, LibraryKind, Platform, Source
from envbuilder.model.versions import numbers
from envbuilder.system import files
from envbuilder.system.textio import parse_json, read_project_file

CATALOG_FORMAT = 1
_BUILDS_KEY, _LIBRARIES_KEY = "tensorflow", "libraries"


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
    patches: dict[str, list[str]]
    code: CodeRow | None
    embedded: CodeRow | None
    cuda: str | None
    cudnn: str | None
    loads: list[str]
    requires: list[str]
    conda_build: str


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


def users_file() -> Path:
    """Return the path of the user's own additions to the catalogue."""
    return files.shared_home() / "catalog.json"


def read_packaged_scans(path: Path) -> Scans:
    """Read a file that ships with envbuilder, and so needs no checking."""
    document = json.loads(path.read_bytes())
    return Scans(document[_BUILDS_KEY], document[_LIBRARIES_KEY], document["date"])


def read_users_scans() -> Scans:
    """Read the user's own catalogue, which is empty until `catalog add` or `catalog update` writes it."""
    path = users_file()
    if not path.exists():
        return Scans([], [])
    document = parse_json(read_project_file(path), str(path))
    if not isinstance(document, dict) or "version" not in document:
        raise InputError("not a catalogue", where=str(path), hint="delete it and run `envbuilder catalog update`")
    if document["version"] != CATALOG_FORMAT:
        raise NewerFormatError("catalogue", document["version"], CATALOG_FORMAT, where=str(path))
    try:
        dates = {version: parse_date(day, str(path)) for version, day in document.get("dates", {}).items()}
        return Scans(document[_BUILDS_KEY], document[_LIBRARIES_KEY], str(document["date"]), dates)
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
    return Scans(list(builds.values()), list(libraries.values()))


def _place_of_build(row: BuildRow) -> Hashable:
    """Return what a row stands for: a minor release on PyPI, and one release for one CUDA in conda."""
    if row["source"] == "pypi":
        return row["source"], row["platform"], row["package"], numbers(row["version"])[:2]
    return row["source"], row["platform"], row["version"], row["conda_build"]


def _place_of_library(row: LibraryRow) -> Hashable:
    return row["source"], row["platform"], row["package"], row["version"], row["cuda"]


def write_scans(path: Path, *parts: Scans) -> None:
    """Write the rows of all `parts`. Of two rows for one file, the later wins."""
    builds = _table(_BUILDS_KEY, (row for part in parts for row in part.builds))
    libraries = _table(_LIBRARIES_KEY, (row for part in parts for row in part.libraries))
    head = f'"version": {CATALOG_FORMAT}, "date": "{datetime.date.today()}"'
    if dates := {version: day for part in parts for version, day in part.dates.items()}:
        head += f', "dates": {json.dumps(dates)}'
    files.write_atomically(path, "{" + ",\n".join([head, builds, libraries]) + "}\n")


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
    return GpuCode(tuple(row["sass"].split()), tuple(row["ptx"].split()), numbers(row["isa"]))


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
