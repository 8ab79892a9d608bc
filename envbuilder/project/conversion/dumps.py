"""Recognise a list of all that was installed, and read conda's lines in one as PyPI's packages."""

import re
from typing import NamedTuple

from envbuilder.model.package_names import pypi_name
from envbuilder.model.requirements import UserRequirement, parse_named
from envbuilder.model.specifiers import pinned_version
from envbuilder.project.conversion.known_packages import is_library
from envbuilder.project.importers.imported import ImportedRequirements, is_from_build_folder

# Nearly every environment has some of these, and hardly anyone writes them down.
_BENEATH_PYTHON = {
    *("ca-certificates", "openssl", "sqlite", "libsqlite", "libffi", "ncurses", "readline", "tk", "xz", "zlib"),
    *("_libgcc_mutex", "libgcc-ng", "libstdcxx-ng", "libcxx", "vc", "vs2015_runtime", "wincertstore"),
}
_BENEATH_PACKAGES = {
    *("astor", "astunparse", "gast", "google-pasta", "grpcio", "markdown", "werkzeug", "wrapt", "opt-einsum"),
    *("certifi", "chardet", "charset-normalizer", "idna", "urllib3", "markupsafe", "pyasn1", "oauthlib", "zipp"),
    *("cycler", "kiwisolver", "pyparsing", "python-dateutil", "pytz", "six", "threadpoolctl", "wcwidth"),
}
_ENOUGH_BENEATH_PYTHON = 3
_ENOUGH_BENEATH_PACKAGES = 4
_LEAST_SHARE_PINNED = 0.8  # people add a few lines by hand
_EXPORTED = r"(?:[\w-]+::)?[\w.-]+==?(?P<version>\w[\w.+!]*)(?:=(?P<build>\S+))?"
_ENDING_OF_CONTENTS = r"-(base|core)$"
_BUILD_FOR_PYTHON = r"py(\d|h|_)"
_VERSION_FOR_PIP = r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?"


class Exported(NamedTuple):
    """The parts of conda's NAME=VERSION=BUILD. Those that a line does not give are empty."""

    version: str = ""
    build: str = ""

    @classmethod
    def of(cls, requirement: UserRequirement) -> "Exported":
        found = re.fullmatch(_EXPORTED, requirement.text)
        return cls(found["version"], found["build"] or "") if found else cls()


def is_conda_dump(imported: ImportedRequirements) -> bool:
    """Return whether the file lists a whole conda environment, as `conda env export` does."""
    pinned = {requirement.name for requirement in imported.conda if Exported.of(requirement).version}
    return imported.is_dump or len(pinned & _BENEATH_PYTHON) >= _ENOUGH_BENEATH_PYTHON


def is_freeze(requirements: list[UserRequirement]) -> bool:
    """Return whether pip's lines list all that was installed, as `pip freeze` does."""
    pinned = [each.name for each in requirements if pinned_version(each.specifier) or is_from_build_folder(each)]
    is_nearly_all_pinned = len(pinned) >= _LEAST_SHARE_PINNED * len(requirements)
    return is_nearly_all_pinned and len(_BENEATH_PACKAGES.intersection(pinned)) >= _ENOUGH_BENEATH_PACKAGES


def lists_everything(imported: ImportedRequirements) -> bool:
    """Return whether the file gives the version of every package, direct or not: a dump, a freeze or a lock."""
    return bool(imported.locked) or is_conda_dump(imported) or is_freeze(imported.pip)


def could_be_on_pypi(requirement: UserRequirement) -> bool:
    """Return whether PyPI allows a conda package's name, which may start or end with a sign."""
    return requirement.name[0].isalnum() and requirement.name[-1].isalnum()


def is_python_package(requirement: UserRequirement) -> bool:
    """Return whether a conda package is one for Python, by its build string or else by its name."""
    if not could_be_on_pypi(requirement):
        return False
    build = Exported.of(requirement).build
    return re.search(_BUILD_FOR_PYTHON, build) is not None if build else not is_library(requirement.name)


def contents_of_labels(dump: list[UserRequirement]) -> dict[str, UserRequirement]:
    """Return, by the label's name, each NAME-base or NAME-core that holds the files of NAME in the same version."""
    versions = {package.name: Exported.of(package).version for package in dump}
    labelled = {re.sub(_ENDING_OF_CONTENTS, "", package.name): package for package in dump if _is_contents(package)}
    return {label: package for label, package in labelled.items() if versions.get(label) == versions[package.name]}


def _is_contents(package: UserRequirement) -> bool:
    return re.search(_ENDING_OF_CONTENTS, package.name) is not None


def as_on_pypi(requirement: UserRequirement, is_installed: bool, name: str = "") -> UserRequirement:
    """Return a conda package as a requirement for pip. The version of one that `is_installed` is exact."""
    version = Exported.of(requirement).version
    is_exact = is_installed and re.fullmatch(_VERSION_FOR_PIP, version)
    specifier = f"=={version}" if is_exact else requirement.specifier
    return parse_named((name or pypi_name(requirement.name)) + specifier)
