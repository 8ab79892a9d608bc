"""Choose the evident dependency file of a folder."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envbuilder.frameworks.in_projects import framework_named_by, lines_naming
from envbuilder.model.errors import AmbiguousImportError, InputError
from envbuilder.model.kinds import FLAGS, FRAMEWORKS, TITLES, Framework, Platform
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import pinned_series
from envbuilder.model.versions import numbers, show
from envbuilder.project.importers.candidates import candidates_in
from envbuilder.project.importers.extras import FOR_DEVELOPERS, words_in
from envbuilder.project.importers.formats import DOCKERFILE, read_dependency_file
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.importers.requirements_txt import without_comment
from envbuilder.system import generated
from envbuilder.system.textio import read_text

_FOR_SIDE_WORK = FOR_DEVELOPERS | {"optional"}
_FOR_OTHER_MACHINES = {"cpu", "mac", "macos", "osx", "m1", "arm", "arm64", "tpu", "rocm", "jetson"}
_FOR_OTHER_PLATFORM: dict[Platform, set[str]] = {"linux-64": {"win", "windows"}, "win-64": {"linux", "ubuntu"}}
_FOR_GPUS = {"gpu", "cuda"}
_PROJECT_ITSELF = r"((-e|--editable)[ =]+)?\./?"
_CUSTOMARY_NAME = r"requirements\.txt|environment\.ya?ml|pyproject\.toml|setup\.(py|cfg)|Pipfile|Dockerfile|\w+\.lock"


class Chosen(NamedTuple):
    """The file to import, read."""

    path: Path
    imported: ImportedRequirements
    remarks: list[str]  # how it was chosen


class _Candidate(NamedTuple):
    name: str  # relative to the folder
    path: Path
    imported: ImportedRequirements
    text: str

    @property
    def words(self) -> set[str]:
        return words_in(self.name)

    @property
    def framework_lines(self) -> list[UserRequirement]:
        lines = [*self.imported.pip, *self.imported.conda, *self.imported.locked]
        return [line for line in lines if framework_named_by(line)]

    @property
    def frameworks(self) -> frozenset[Framework]:
        return frozenset(filter(None, map(framework_named_by, self.framework_lines)))

    @property
    def is_only_a_pointer(self) -> bool:
        """Whether it holds nothing but the project itself, whose own file says more."""
        lines = filter(None, map(without_comment, self.text.splitlines()))
        return all(re.fullmatch(_PROJECT_ITSELF, line) for line in lines)


def read_file_or_folder(path: Path, root: Path, platform: Platform) -> Chosen:
    """Read the file at `path`; or, if that is a folder, its evident one. Where there is none, the error lists them."""
    if not path.is_dir():
        imported = read_dependency_file(path, read_text(path), root, platform)
        is_empty = not (imported.pip or imported.conda)
        return Chosen(path, imported, [f"{path}, read as {imported.format}, asks for no package"] if is_empty else [])

    candidates, errors = _read_all(path, root, platform)
    if errors and not any(candidate.framework_lines for candidate in candidates):
        raise errors[0]  # that may be the very file
    if not candidates:
        hint = "name the file itself; docs/importing.md lists the formats"
        raise InputError("no dependency file was found in this folder", where=str(path), hint=hint)
    evident, *equals = _most_evident(candidates, platform)
    if equals:
        listed = ", ".join(str(candidate.path) for candidate in (evident, *equals))
        raise AmbiguousImportError(f"several files could be the project's: {listed}", hint="name the one to import")

    read = {each.resolve() for each in (evident.path, *evident.imported.included)}
    others = ", ".join(candidate.name for candidate in candidates if candidate.path.resolve() not in read)
    remarks = [f"imported {evident.name}, and not {others}" if others else f"imported {evident.name}"]
    for framework in FRAMEWORKS:
        remarks += _releases_elsewhere(framework, evident, candidates)
    return Chosen(evident.path, evident.imported, remarks + [f"passed over {error}" for error in errors])


def _releases_elsewhere(framework: Framework, chosen: _Candidate, candidates: list[_Candidate]) -> list[str]:
    """Return a remark for each file that limits a framework where the chosen one does not, or that alone pins it."""
    own_lines = lines_naming(framework, chosen.framework_lines)
    if any(pinned_series(line.specifier) for line in own_lines):
        return []
    is_limited = any(line.specifier for line in own_lines)
    lack = "does not pin" if own_lines else "names no"
    remarks = []
    for other in candidates:
        lines = [line for line in lines_naming(framework, other.framework_lines) if line.specifier]
        pin = next((line for line in lines if pinned_series(line.specifier)), None)
        if pin or (lines and not is_limited):
            remark = f"{chosen.name} {lack} {TITLES[framework]}, but {other.name} has {(pin or lines[0]).text}; "
            if pin:
                release = show(numbers(pinned_series(pin.specifier) or "")[:3])
                remark += f"`{FLAGS[framework]} {release}` takes that release, and "
            remarks.append(f"{remark}`--from {other.path}` or `--import {other.path}` takes that file")
    return remarks


def importable_in(folder: Path, platform: Platform) -> list[str]:
    """Return the names of the files in a folder that can be imported."""
    candidates, _ = _read_all(folder, folder, platform)
    return [candidate.name for candidate in candidates]


def _read_all(folder: Path, root: Path, platform: Platform) -> tuple[list[_Candidate], list[InputError]]:
    """Return the files that ask for any package, and the errors of those that cannot be read."""
    candidates, errors = [], []
    for path in candidates_in(folder):
        try:
            text = read_text(path)
            imported = None if generated.is_generated(text) else read_dependency_file(path, text, root, platform)
        except InputError as error:
            errors.append(error)
            continue
        if imported and (imported.pip or imported.conda):
            candidates.append(_Candidate(path.relative_to(folder).as_posix(), path, imported, text))
    return candidates, errors


def _most_evident(candidates: list[_Candidate], platform: Platform) -> list[_Candidate]:
    """Narrow the candidates by one sign after another. A sign that none of them shows is passed over."""
    unlikely_words = _FOR_SIDE_WORK | _FOR_OTHER_MACHINES | _FOR_OTHER_PLATFORM[platform]

    def is_part_of_another(candidate: _Candidate) -> bool:
        return any(candidate.path.resolve() == path.resolve() for each in left for path in each.imported.included)

    def has_customary_name(candidate: _Candidate) -> bool:
        return re.fullmatch(_CUSTOMARY_NAME, candidate.name) is not None

    signs: list[Callable[[_Candidate], object]] = [
        lambda each: not each.words & unlikely_words,
        lambda each: each.framework_lines,
        lambda each: len({other.frameworks for other in left}) > 1 and has_customary_name(each),
        lambda each: any(pinned_series(line.specifier) for line in each.framework_lines),
        lambda each: each.imported.format != DOCKERFILE.title,
        lambda each: not each.is_only_a_pointer,
        lambda each: each.words & _FOR_GPUS,
        has_customary_name,
        lambda each: not is_part_of_another(each),
        lambda each: each.path.suffix == ".lock",
        lambda each: each.path.stem != "setup",  # it describes a library, and the others an environment
    ]
    left = candidates
    for sign in signs:
        left = list(filter(sign, left)) or left
    return left
