"""`catalog` and `explain`."""

from __future__ import annotations

import re
from dataclasses import asdict
from pathlib import Path

from envbuilder.catalog import loader
from envbuilder.catalog.model import Build, Library
from envbuilder.model.codes import CODES
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, did_you_mean, error_types
from envbuilder.model.specifiers import satisfies
from envbuilder.model.versions import numbers, show
from envbuilder.selection.candidates import parse_specifier
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors


def _runs(build: Build, version: str) -> list[Json]:
    runs = loader.load().runs.items() if build.platform == "linux-64" else ()
    found = [(key.split(), run) for key, run in runs]
    return [
        {"tensorflow": version, "python": words[2], "cuda": words[3], "cudnn": words[4], **run}
        for words, run in found
        if words[:2] == [build.source, version] and (build.source == "pypi" or _is_variant(build, words[3]))
    ]


def _is_variant(build: Build, cuda: str) -> bool:
    rivals = [b.cuda for b in loader.load().builds if (b.source, b.version) == (build.source, build.version)]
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
        "side_pins": [pin["require"] for pin in loader.load().side_pins(build.version, None, build.source)],
        "grade": build.grade,
        "origin": build.origin,
        "runs": _runs(build, build.version),
        "patch_runs": [run for version in earlier for run in _runs(build, version)],
    }


def _library_row(library: Library) -> Json:
    fields = {
        key: getattr(library, key) for key in ("kind", "package", "version", "source", "platform", "grade", "origin")
    }
    return fields | {"cuda": show(library.cuda), "code": str(library.code)}


def listing(version: str | None = None) -> Json:
    catalog = loader.load()
    specifier = parse_specifier(version) if version else ""
    builds = [build for build in catalog.builds if any(satisfies(patch, specifier) for patch in build.patches)]
    if not builds:
        raise InputError(
            f"the catalogue has no TensorFlow {version}", hint="`envbuilder catalog list` shows what it has"
        )
    libraries = [] if version else [_library_row(library) for library in catalog.libraries]
    return {"date": catalog.date, "tensorflow": [_row(build) for build in builds], "libraries": libraries}


def scan(path: Path) -> Json:
    from envbuilder.catalog import scanner
    from envbuilder.catalog.entries import summarise
    from envbuilder.catalog.harvest import CUDNN_CORE

    result = asdict(scanner.scan(path))
    own = scanner.principal(result["binaries"])
    own = [binary for binary in own if re.search(CUDNN_CORE, binary["path"])] or own
    return result | {"code": summarise(own, "fatbin"), "elementwise_code": summarise(own, "embedded")}


def add(path: Path) -> str:
    """Scan one package into the user's own catalogue."""
    from envbuilder.catalog import entries, scanner

    table, row = entries.entry(asdict(scanner.scan(path)))
    entries.write_scans(loader.local_file(), loader.read_scans(loader.local_file()), {table: [row]})
    return f"{row['package']} {row['version']}"


def update(output: Path | None, progress: Progress) -> list[str]:
    """Scan what the registries have and the catalogue lacks; with `output`, write a whole catalogue there."""
    from envbuilder.catalog import entries
    from envbuilder.environment import mutex
    from envbuilder.registry.settings import load_settings

    packaged, local = loader.read_scans(loader.DATA / "builds.json"), loader.read_scans(loader.local_file())
    known: Json = {table: [] if output else packaged[table] + local[table] for table in ("tensorflow", "libraries")}
    with storage_errors(), mutex.using_cache(progress):
        found = entries.gather(load_settings(), progress, known)
        entries.write_scans(output or loader.local_file(), {} if output else local, found)
    return [row["file"] for rows in found.values() for row in rows]


def explanations() -> dict[str, Json]:
    from envbuilder.diagnosis.signatures import signatures

    known = {code: {"cause": cause, "explanation": text} for code, (cause, text) in CODES.items()}
    for kind in error_types():
        known.setdefault(kind.code, {"cause": "command-failed", "explanation": kind.__doc__ or ""})
    for defect in loader.load().knowledge["defects"]:
        known[defect["code"]] = {"cause": defect["cause"], "explanation": defect["message"], "fix": defect["fix"]}
    for signature in signatures():
        known[signature.code] = {"cause": signature.cause, "explanation": signature.message, "fix": signature.fix}
    return known


def explain(code: str) -> dict[str, Json]:
    """A code, or every code of a cause."""
    known, code = explanations(), code.strip().lower()
    found = (
        {code: known[code]} if code in known else {key: entry for key, entry in known.items() if entry["cause"] == code}
    )
    if not found:
        raise InputError(
            f"unknown code {code!r}", hint=did_you_mean(code, known, "`envbuilder explain` lists them all")
        )
    return found
