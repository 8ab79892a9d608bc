"""What a dependency file asks for, whatever its format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from envbuilder.model.kinds import Platform
from envbuilder.model.requirements import UserRequirement, narrowed, with_wheel_version
from envbuilder.model.specifiers import both
from envbuilder.model.versions import Numbers
from envbuilder.project.importers import reasons
from envbuilder.project.importers.indexes import OwnIndex, own_index_at
from envbuilder.project.importers.reasons import Changes
from envbuilder.selection.candidates import OLDEST_PYTHON

# Those that a file's ranges and markers are tried with. The last is later than any real one.
PYTHON_MINORS: list[Numbers] = [(3, minor) for minor in range(OLDEST_PYTHON[1], 30)]


class DependencyFile(NamedTuple):
    """A file to be read, with what its reader must know."""

    path: Path
    text: str
    root: Path  # local paths come back relative to this
    platform: Platform = "linux-64"  # lines for other systems are left out


@dataclass
class ImportedRequirements:
    """The contents of a dependency file and of the files that it includes."""

    format: str = ""  # as messages name it
    name: str = ""  # normalised, of the package that the file describes
    included: list[Path] = field(default_factory=list)  # the other files that were read
    pip: list[UserRequirement] = field(default_factory=list)
    conda: list[UserRequirement] = field(default_factory=list)
    python: str = ""  # a specifier, in the formats that keep it apart from the packages
    # From -c files. They limit versions, and install nothing.
    constraints: list[UserRequirement] = field(default_factory=list)
    # The exact versions in a lock, of indirect dependencies too.
    locked: list[UserRequirement] = field(default_factory=list)
    indirect: list[UserRequirement] = field(default_factory=list)  # what its local packages ask for in their turn
    optional: dict[str, list[UserRequirement]] = field(default_factory=dict)  # extras and groups, by name
    channels: dict[str, str] = field(default_factory=dict)  # each with its FILE:LINE
    # In a list of installed or locked conda packages, the channel or the address that it gives for each, by name.
    origins: dict[str, str] = field(default_factory=dict)
    own_indexes: list[OwnIndex] = field(default_factory=list)  # PyTorch's and JAX's, where it takes packages from them
    variables: dict[str, str] = field(default_factory=dict)
    as_of: str = ""  # the day after which the file itself takes no release
    is_dump: bool = False  # the format itself shows that it lists a whole conda environment
    direct: frozenset[str] | None = None  # of such a list, the names that were asked for, where that is known
    changes: Changes = field(default_factory=Changes)

    def leave_out_option(self, option: str, value: str) -> None:
        """Report one of pip's options without its value, which may hold a login."""
        if not self._takes_own_index(option, value, replaces_pypi=option in ("-i", "--index-url")):
            self.changes.add(reasons.OPTION, option)

    def leave_out_source(self, package: str, address: str) -> None:
        """Report that the file takes a package from the index at an address, which is empty if it is unknown."""
        if not self._takes_own_index(f"{package} from", address, replaces_pypi=True):
            self.changes.add(reasons.OTHER_INDEX, package)

    def _takes_own_index(self, words: str, address: str, replaces_pypi: bool) -> bool:
        index = own_index_at(address, replaces_pypi)
        if index:
            self.own_indexes.append(index)
            self.changes.add(reasons.OWN_INDEX, f"{words} ...{index.ending}")
        return index is not None

    def pythons(self) -> str:
        """Return a specifier with all that the file asks of Python, in its own field or as a package."""
        as_package = [each.specifier for each in (*self.conda, *self.pip) if each.name == "python"]
        return both(self.python, *as_package)

    def constrained_pip(self) -> list[UserRequirement]:
        """Return the pip requirements, each with all that its repeats and the constraints ask of it."""
        constraints: dict[str, list[UserRequirement]] = {}
        for constraint in self.constraints:
            constraints.setdefault(constraint.name, []).append(constraint)
        merged: dict[tuple[str, str], UserRequirement] = {}
        for requirement in self.pip:
            for line in _with_constraints(requirement, constraints.get(requirement.name, [])):
                merged[line.identity] = _merge(merged[line.identity], line) if line.identity in merged else line
        return list(merged.values())


def is_from_build_folder(requirement: UserRequirement) -> bool:
    """Return whether a line names the folder in which conda's package was built, as `pip freeze` does."""
    return requirement.url.startswith("file:")


def _with_constraints(requirement: UserRequirement, constraints: list[UserRequirement]) -> list[UserRequirement]:
    """Return the requirement, followed by a narrower one for each constraint."""
    if is_from_build_folder(requirement):  # only its version is of use
        requirement = narrowed(with_wheel_version(requirement))
    if requirement.url or not requirement.name:
        return [requirement]
    return [requirement, *(narrowed(requirement, each.specifier, each.marker) for each in constraints)]


def _merge(earlier: UserRequirement, later: UserRequirement) -> UserRequirement:
    """Return one requirement for two on the same package. An address wins over a range of versions."""
    if earlier == later or later.url:
        return later
    if earlier.url:
        return earlier
    with_all_extras = earlier._replace(extras=earlier.extras | later.extras)
    return narrowed(with_all_extras, later.specifier)
