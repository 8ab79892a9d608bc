"""The packaged catalogue, with the user's own additions on top."""

from __future__ import annotations

import functools
import json
from pathlib import Path

from envbuilder.catalog.model import Build, Catalog, GpuCode, Library
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, NewerFormatError
from envbuilder.model.versions import numbers
from envbuilder.system import files
from envbuilder.system.textio import package_toml, parse_json, read_project_file

CATALOG_FORMAT = 1
DATA = Path(__file__).parent / "data"


def local_file() -> Path:
    return files.shared_home() / "catalog.json"


def read_scans(path: Path) -> Json:
    if not path.exists():
        return {"version": CATALOG_FORMAT, "date": "", "tensorflow": [], "libraries": []}
    if path.parent == DATA:
        packaged: Json = json.loads(path.read_bytes())
        return packaged
    document = parse_json(read_project_file(path), str(path))
    if not isinstance(document, dict) or "version" not in document:
        raise InputError("not a catalogue", where=str(path), hint="delete it and run `envbuilder catalog update`")
    if document["version"] != CATALOG_FORMAT:
        raise NewerFormatError("catalogue", document["version"], CATALOG_FORMAT, where=str(path))
    return document


def load() -> Catalog:
    local = local_file()
    return _load(local, local.stat().st_mtime_ns if local.exists() else 0)


@functools.lru_cache(maxsize=1)
def _load(local: Path, _changed: int) -> Catalog:
    knowledge = package_toml(DATA / "knowledge.toml")
    documents = [read_scans(DATA / "builds.json"), read_scans(local)]
    try:
        scanned = (to_build(row, knowledge) for document in documents for row in document["tensorflow"])
        builds = list({(b.version, b.source, b.platform, b.cuda): b for b in scanned}.values())
        found = (to_library(row) for document in documents for row in document["libraries"])
        libraries = list({(x.package, x.version, x.platform, x.cuda): x for x in found}.values())
        date = max(str(document["date"]) for document in documents)
    except (KeyError, TypeError, AttributeError) as error:
        hint = "delete the file and run `envbuilder catalog update`"
        raise InputError(f"a catalogue entry is damaged ({error!r})", where=str(local), hint=hint) from None
    builds += _documented_builds(knowledge, builds)
    libraries += _documented_libraries(knowledge, libraries)
    return Catalog(
        date,
        sorted(builds, key=lambda build: (numbers(build.version), build.cuda), reverse=True),
        sorted(libraries, key=lambda library: numbers(library.version), reverse=True),
        knowledge,
        json.loads((DATA / "runs.json").read_bytes())["runs"],
    )


def to_code(row: Json | None) -> GpuCode | None:
    return GpuCode(tuple(row["sass"].split()), tuple(row["ptx"].split()), numbers(row["isa"])) if row else None


def _origin(row: Json) -> str:
    return f"{row['file']}, sha256 {row['sha256']}" if row["sha256"] else str(row["file"])


def to_build(row: Json, knowledge: Json) -> Build:
    cudnn = numbers(row["cudnn"] or "")
    documented = numbers(knowledge["built_with_cudnn"]["minors"].get(".".join(row["version"].split(".")[:2]), ""))
    return Build(
        row["package"],
        row["version"],
        row["source"],
        row["platform"],
        "scanned",
        _origin(row),
        row["patches"],
        to_code(row["code"]),
        to_code(row["embedded"]),
        numbers(row["cuda"] or "")[:2],
        documented if documented[:1] == cudnn else cudnn,
        tuple(row["loads"]),
        tuple(row["requires"]),
        numbers(row["glibc"] or ""),
        row["conda_build"],
    )


def to_library(row: Json) -> Library:
    return Library(
        row["kind"],
        row["package"],
        row["version"],
        row["source"],
        row["platform"],
        numbers(row["cuda"]),
        "scanned",
        _origin(row),
        to_code(row["code"]) or GpuCode(),
        not row["file"].endswith(".tar.bz2"),
        numbers(row["glibc"] or ""),
    )


def _documented_builds(knowledge: Json, scanned: list[Build]) -> list[Build]:
    table, found = knowledge["conda_builds"], []
    for row in table["builds"]:
        version = row["version"]
        same = [b for b in scanned if b.minor == numbers(version)[:2] and b.platform == "linux-64"]
        twin = next((build for build in same if build.source == "pypi"), None)
        if twin and not any(build.source == "conda" for build in same):
            pythons = [python for python in twin.patches[twin.version] if numbers(python) <= (3, 12)]
            code = to_code({"ptx": "", "isa": "", **row})
            base = Build("tensorflow", version, "conda", "linux-64", "documented", table["source"], {version: pythons})
            found.append(
                base._replace(
                    code=code, cuda=numbers(row["cuda"]), cudnn=numbers(row["cudnn"]), conda_build=row["build"]
                )
            )
    return found


def _documented_libraries(knowledge: Json, scanned: list[Library]) -> list[Library]:
    windows = knowledge["windows_libraries"]
    present = {(library.package, library.version) for library in scanned if library.platform == "win-64"}
    return [
        library._replace(platform="win-64", grade="documented", origin=windows["source"], unpacks_fast=False, glibc=())
        for library in scanned
        if library.version in windows.get(library.package, ()) and (library.package, library.version) not in present
    ] + [
        Library(
            "cudnn", "cudnn", version, "", "", numbers(cuda), "documented", row["source"], GpuCode(tuple(row["sass"]))
        )
        for row in knowledge["cudnn"]
        for version in row["versions"]
        for cuda in row["cuda"]
    ]
