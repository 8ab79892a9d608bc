"""`catalog`: show and extend what envbuilder knows of each release."""

from __future__ import annotations

import re
from dataclasses import asdict
from pathlib import Path
from typing import cast

from envbuilder.catalog import entries, scanner
from envbuilder.catalog.entries import summarise
from envbuilder.catalog.model import Build, Library
from envbuilder.catalog.scans import BuildRow, LibraryRow, Scans, read_users_scans, users_file, write_scans
from envbuilder.cuda.names import CORE_FILES
from envbuilder.environment import mutex
from envbuilder.frameworks.tensorflow.catalog import load_catalog, packaged_scans
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import numbers, show
from envbuilder.registry.configuration import load_settings
from envbuilder.selection.constraints import parse_specifier
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors


def _runs(build: Build, version: str) -> list[Json]:
    runs = load_catalog().runs if build.platform == "linux-64" else {}
    return [
        stack.pins() | run.to_json()
        for stack, run in runs.items()
        if (stack.source, stack.tensorflow) == (build.source, version)
        and (build.source == "pypi" or _is_variant(build, show(stack.cuda)))
    ]


def _is_variant(build: Build, cuda: str) -> bool:
    rivals = [b.cuda for b in load_catalog().builds if (b.source, b.version) == (build.source, build.version)]
    return build.cuda == max(own for own in rivals if own <= numbers(cuda))


def _row(build: Build) -> Json:
    earlier = [version for version in build.patches if version != build.version]
    return {
        "package": build.package,
        "version": build.version,
        "source": build.source,
        "platform": build.platform,
        "cuda": show(build.cuda) or None,
        "cudnn": show(build.cudnn) or None,
        "python": build.patches[build.version],
        "glibc": show(build.glibc) or None,
        "sass": list(build.code.sass) if build.code else [],
        "ptx": list(build.code.ptx) if build.code else [],
        "code": str(build.code or "none"),
        "elementwise_code": build.embedded and str(build.embedded),
        "loads": list(build.loads),
        "inherited_by": earlier,
        "side_pins": [pin.requirement for pin in load_catalog().side_pins_of(build.version, (), build.source)],
        "grade": build.grade,
        "origin": build.origin,
        "runs": _runs(build, build.version),
        "patch_runs": [run for version in earlier for run in _runs(build, version)],
    }


def _library_row(library: Library) -> Json:
    fields = {
        key: getattr(library, key) for key in ("kind", "package", "version", "source", "platform", "grade", "origin")
    }
    return fields | {
        "source": library.source or "",
        "platform": library.platform or "",
        "cuda": show(library.cuda),
        "code": str(library.code),
    }


def listing(version: str | None = None) -> Json:
    catalog = load_catalog()
    specifier = parse_specifier(version) if version else ""
    builds = [build for build in catalog.builds if any(satisfies(patch, specifier) for patch in build.patches)]
    if not builds:
        raise InputError(
            f"the catalogue has no TensorFlow {version}", hint="`envbuilder catalog list` shows what it has"
        )
    libraries = [] if version else [_library_row(library) for library in catalog.libraries]
    return {"date": catalog.date, "tensorflow": [_row(build) for build in builds], "libraries": libraries}


def scan(path: Path) -> Json:

    result = asdict(scanner.scan(path))
    own = scanner.principal(result["binaries"])
    own = [binary for binary in own if re.search(CORE_FILES["cudnn"], binary["path"])] or own
    return result | {"code": summarise(own, "fatbin"), "elementwise_code": summarise(own, "embedded")}


def add(path: Path) -> str:
    """Scan one package into the user's own catalogue."""

    table, row = entries.entry(asdict(scanner.scan(path)))
    new = Scans([cast(BuildRow, row)], []) if table == "tensorflow" else Scans([], [cast(LibraryRow, row)])
    write_scans(users_file(), read_users_scans(), new)
    return f"{row['package']} {row['version']}"


def update(output: Path | None, progress: Progress) -> list[str]:
    """Scan what the registries have and the catalogue lacks; with `output`, write a whole catalogue there."""

    packaged, own, nothing = packaged_scans(), read_users_scans(), Scans([], [])
    known = nothing if output else Scans(packaged.builds + own.builds, packaged.libraries + own.libraries)
    with storage_errors(), mutex.using_cache(progress):
        found = entries.scan_registries(load_settings(), progress, known)
        write_scans(output or users_file(), nothing if output else own, found)
    return [row["file"] for row in (*found.builds, *found.libraries)]
