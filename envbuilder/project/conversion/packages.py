"""Decide what becomes of each line that is not the framework or Python."""

import re

from envbuilder.frameworks.tensorflow import in_projects
from envbuilder.model.package_names import pypi_name
from envbuilder.model.requirements import UserRequirement, narrowed, parse_conda, parse_named, with_specifier
from envbuilder.model.specifiers import normalise, pinned_version, satisfies
from envbuilder.model.versions import numbers, show
from envbuilder.project.conversion import anaconda, dumps, known_packages
from envbuilder.project.conversion.draft import Draft
from envbuilder.project.conversion.stack import is_framework
from envbuilder.project.importers import reasons
from envbuilder.project.importers.imported import ImportedRequirements, is_from_build_folder
from envbuilder.project.importers.reasons import Reason

_CHANNEL_THAT_IS_REPLACED = r"^(defaults|anaconda|main|nvidia)::"
# conda's other packages are built against it, and its minor version limits the framework's release.
_NUMPY = "numpy"
_BUILD_AFTER_VERSION = r"(?<=[\w*])=[^=<>]+$"


def sort_packages(imported: ImportedRequirements, draft: Draft, has_other_release: bool) -> None:
    """Put the file's packages into the draft. With `has_other_release`, its own release has been overridden."""
    is_dump = dumps.is_conda_dump(imported)
    is_freeze = is_dump or dumps.is_freeze(imported.pip)
    draft.is_complete = is_freeze or bool(imported.locked)
    sorter = _Sorter(draft, imported, has_other_release)
    for requirement in imported.conda:
        if requirement.name != "python" and not is_framework(requirement):
            sorter.take_conda(requirement, is_installed=is_dump)
    for requirement in without_stack(imported.constrained_pip(), draft):
        sorter.take_pip(requirement, requirement.text, is_installed=is_freeze)
    for requirement in filter(is_from_build_folder, imported.pip):
        draft.changes.add(reasons.BUILD_FOLDER, requirement.name)

    for constraint in _unused_constraints(imported):
        draft.changes.add(reasons.CONSTRAINT, constraint.text)
        sorter.prefer(constraint)
    for package in imported.locked:
        sorter.prefer(package)
    sorter.finish()


def followed_packages(imported: ImportedRequirements, draft: Draft) -> list[UserRequirement]:
    """Return the lines that an environment gets by following the file, and report those that it does not."""
    for constraint in _unused_constraints(imported):
        draft.changes.add(reasons.CONSTRAINT_NOT_FOLLOWED, constraint.text)
    return without_stack(imported.constrained_pip(), draft)


def _unused_constraints(imported: ImportedRequirements) -> list[UserRequirement]:
    asked_for = {requirement.name for requirement in imported.pip}
    return [each for each in imported.constraints if each.name not in asked_for and not is_framework(each)]


def without_stack(requirements: list[UserRequirement], draft: Draft) -> list[UserRequirement]:
    """Return pip's lines without the framework, Python, CUDA and the plug-ins for other GPUs."""
    kept = []
    for requirement in requirements:
        if known_packages.is_cuda_on_pypi(requirement.name):
            draft.changes.add(reasons.CUDA, requirement.text)
        elif in_projects.is_for_other_gpus(requirement.name):
            draft.changes.add(reasons.OTHER_SYSTEM, requirement.text)
        elif requirement.name != "python" and not is_framework(requirement):
            kept.append(requirement)
    return kept


class _Sorter:
    """Sorts lines into a draft. Of two lines for one package in a list of what was installed, the later counts."""

    def __init__(self, draft: Draft, imported: ImportedRequirements, has_other_release: bool) -> None:
        self._draft, self._direct, self._has_other_release = draft, imported.direct, has_other_release
        self._contents = dumps.contents_of_labels(imported.conda)
        self._uses_anaconda = anaconda.is_used_by(imported)
        self._report = draft.changes.add
        self._pip: dict[tuple[str, str], UserRequirement] = {}
        self._preferred: dict[tuple[str, str], UserRequirement] = {}

    def finish(self) -> None:
        self._draft.pip = list(self._pip.values())
        self._draft.preferred = list(self._preferred.values())

    def take_conda(self, requirement: UserRequirement, is_installed: bool) -> None:
        name, line = requirement.name, requirement.text
        if known_packages.is_cuda_on_conda(name):
            self._report(reasons.CUDA, line)
        elif in_projects.is_for_other_gpus(name):
            self._report(reasons.OTHER_SYSTEM, line)
        elif known_packages.is_installer(name):
            self._report(reasons.INSTALLER, line)
        elif in_projects.is_conda_keras(name):
            self._report(reasons.FROM_PYPI, line)
            self.take_pip(dumps.as_on_pypi(requirement, is_installed, in_projects.KERAS), line, is_installed)
        elif is_installed:
            self._take_from_dump(requirement)
        elif name.startswith("_"):  # conda's internal packages, such as _openmp_mutex
            self._report(reasons.SYSTEM_LIBRARY, line)
        elif _is_better_from_pypi(requirement):
            self._report(reasons.FROM_PYPI, line)
            self.take_pip(dumps.as_on_pypi(requirement, is_installed), line, is_installed)
        elif release := anaconda.pinned_release(requirement, self._uses_anaconda):
            self._take_anacondas_pin(requirement, release)
        else:
            self._draft.conda.append(self._without_build(requirement))

    def _take_anacondas_pin(self, requirement: UserRequirement, release: str) -> None:
        """Take a release that conda-forge may lack as that of a dump is taken. NumPy stays in conda, less tightly."""
        on_pypi = parse_named(f"{pypi_name(requirement.name)}=={release}")
        if on_pypi.name == _NUMPY:
            self._report(reasons.ANACONDA_NUMPY, requirement.text)
            self._draft.conda.append(parse_conda(f"{_NUMPY}={show(numbers(release)[:2])}"))
            self.prefer(on_pypi)
            return
        self.take_pip(on_pypi, requirement.text, is_installed=True)
        if on_pypi.name in self._draft.installed:
            self._draft.moved_from_conda[on_pypi.name] = self._without_build(requirement)

    def _take_from_dump(self, requirement: UserRequirement) -> None:
        name, line = requirement.name, requirement.text
        is_python_package = dumps.is_python_package(self._contents.get(name, requirement))
        label, _, _ = name.rpartition("-")
        is_direct = self._direct is not None and pypi_name(name) in self._direct
        if self._contents.get(label) == requirement and not is_direct:
            self._report(reasons.SYSTEM_LIBRARY, line)
        elif known_packages.stays_in_conda(name) or (is_direct and not is_python_package):
            self._report(reasons.IN_CONDA, line)
            self._draft.conda.append(parse_conda(name))
        elif not is_python_package or known_packages.is_part_of_condas_builds(name):
            self._report(reasons.SYSTEM_LIBRARY, line)
        else:
            on_pypi = dumps.as_on_pypi(requirement, is_installed=True)
            self.take_pip(on_pypi, line, is_installed=True)
            if on_pypi.name != normalise(name) and on_pypi.name in self._draft.installed:
                self._report(reasons.RENAMED, f"{name} as {on_pypi.name}")

    def _without_build(self, requirement: UserRequirement) -> UserRequirement:
        """Drop an exported build string and Anaconda's channel, which conda-forge's package would not match."""
        text = re.sub(_CHANNEL_THAT_IS_REPLACED, "", requirement.text)
        if dumps.Exported.of(requirement).build:
            text = re.sub(_BUILD_AFTER_VERSION, "", text)
        if text != requirement.text:
            self._report(reasons.BUILD_STRING, requirement.text)
        return parse_conda(text)

    def take_pip(self, requirement: UserRequirement, line: str, is_installed: bool) -> None:
        """Take a requirement for pip. `line` is how the file has it."""
        name = requirement.name
        if not name or requirement.url:
            self._pip[requirement.identity] = requirement
            return
        if reason := _reason_to_leave_out(requirement, is_installed):
            self._report(reason, line)
            return
        if not requirement.marker and (marker := known_packages.marker_of_only_system(name)):
            self._report(reasons.PLATFORM_MARKER, line)
            requirement = narrowed(requirement, marker=marker)

        is_pinned = pinned_version(requirement.specifier) is not None
        if self._has_other_release and in_projects.goes_with_a_release(name):
            if requirement.specifier:
                self._report(reasons.OLD_RELEASE, line)
            self._ask_for_any_version(requirement)
        elif name == in_projects.KERAS and not (is_installed and in_projects.fixes_keras(self._draft.releases)):
            self._pip[requirement.identity] = requirement
        elif in_projects.is_inner_part(name) or (is_pinned and in_projects.follows_the_release(name)):
            self._report(reasons.FOLLOWS_RELEASE, line)
            self._ask_for_any_version(requirement)
            self.prefer(requirement)
        elif is_installed and (is_pinned or not requirement.specifier):
            self._draft.installed[name] = line
            self._ask_for_any_version(requirement)
            self.prefer(requirement)
        else:
            self._pip[requirement.identity] = requirement

    def _ask_for_any_version(self, requirement: UserRequirement) -> None:
        """Ask for a package by name, unless it is known to be only another's dependency."""
        is_indirect = self._direct is not None and requirement.name not in self._direct
        if not is_indirect and not in_projects.is_inner_part(requirement.name):
            self._pip[requirement.identity] = with_specifier(requirement, "")

    def prefer(self, requirement: UserRequirement) -> None:
        """Prefer a requirement's version, if it names one and envbuilder does not choose the package itself."""
        name, version = requirement.name, pinned_version(requirement.specifier)
        is_of_stack = name == "python" or is_framework(requirement) or known_packages.is_cuda_on_pypi(name)
        is_outdated = self._has_other_release and in_projects.goes_with_a_release(name)
        is_valid = version is not None and satisfies(version, "")  # any text may follow ===
        if version and is_valid and not is_of_stack and not is_outdated:
            public_version, _, _ = version.partition("+")  # PyPI takes no local versions
            preference = narrowed(parse_named(name), f"=={public_version}", requirement.marker)
            self._preferred[preference.identity] = preference


def _is_better_from_pypi(requirement: UserRequirement) -> bool:
    """Return whether a conda package would bring conda's framework, or needs a marker, which only pip has."""
    name = normalise(requirement.name)
    is_better = in_projects.is_of_the_family(name) or bool(known_packages.marker_of_only_system(name))
    return is_better and dumps.could_be_on_pypi(requirement)


def _reason_to_leave_out(requirement: UserRequirement, is_installed: bool) -> Reason | None:
    name = requirement.name
    if name == "pip" or (is_installed and known_packages.is_installer(name)):
        return reasons.INSTALLER
    if not is_installed:
        return None
    if known_packages.is_part_of_condas_builds(name):
        return reasons.SYSTEM_LIBRARY
    if known_packages.is_backport(name) and not requirement.marker:
        return reasons.BACKPORT
    return reasons.TORCH if known_packages.is_torch(name) else None
