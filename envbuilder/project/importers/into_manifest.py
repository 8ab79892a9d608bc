"""Bring the packages of a dependency file into the manifest."""

import re
from pathlib import Path

from envbuilder.frameworks.tensorflow.declared import follows_the_release
from envbuilder.frameworks.tensorflow.names import DASHBOARD, is_tensorflow
from envbuilder.model.kinds import Manager
from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import pinned_series
from envbuilder.model.versions import Numbers, numbers, show
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.importers.formats import read_dependency_file
from envbuilder.project.importers.imported import ImportedRequirements
from envbuilder.project.manifest import check_channel
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.selection.candidates import OLDEST_PYTHON
from envbuilder.system.textio import read_text

_CONDA_FORGE = "conda-forge"
_NO_DEFAULTS = "nodefaults"  # a switch that stands among the channels
_REPLACED_CHANNELS = ("defaults", _NO_DEFAULTS, "anaconda", "main", "nvidia", _CONDA_FORGE)
# A line of `conda env export`: [CHANNEL::]NAME=VERSION=BUILD.
_EXPORTED_SPEC = r"(?:[\w-]+::)?(?P<name_and_version>[\w.-]+=[^=]+)=[^=]+"


def import_requirements(editor: ManifestEditor, name: str, path: Path, root: Path) -> list[str]:
    """Add what the file at `path` asks for to the environment `name`. Return a note on all that was changed."""
    imported = read_dependency_file(path, read_text(path), root)
    pip = imported.constrained_pip()
    notes = _import_packages(editor, name, "conda", imported.conda)
    notes += _import_packages(editor, name, "pip", pip)
    notes += _import_channels(editor, name, imported.channels, where=str(path))
    editor.set_variables(name, imported.variables)
    return notes + _notes_on_what_was_left_out(imported)


def _import_packages(
    editor: ManifestEditor, name: str, manager: Manager, requirements: list[UserRequirement]
) -> list[str]:
    """Add the packages that envbuilder does not choose itself, and return notes on the others."""
    notes = []
    kept = []
    for requirement in requirements:
        minor = numbers(pinned_series(requirement.specifier) or "")[:2]
        if requirement.name == "python" and len(minor) == 2 and minor >= OLDEST_PYTHON:
            editor.set(name, python=show(minor))
            notes.append(f"kept Python {show(minor)}; delete `python` from the manifest to allow a newer stack")
        elif requirement.name == DASHBOARD:  # without its version, which follows the framework's
            kept.append(requirement._replace(text=DASHBOARD, specifier=""))
        elif is_stack_package(requirement.name) or follows_the_release(requirement.name):
            notes.append(_note_on_replacing(requirement, minor))
        elif not _is_always_installed(requirement.name):
            kept.append(_without_build_string(requirement) if manager == "conda" else requirement)
    editor.add_packages(name, manager, kept)
    return notes


def _note_on_replacing(requirement: UserRequirement, minor: Numbers) -> str:
    note = f"replaced {requirement.text}, since envbuilder chooses it for the GPU"
    if minor and is_tensorflow(requirement.name):
        note += f" (--tf {show(minor)} keeps that release)"
    return note


def _is_always_installed(package: str) -> bool:
    """Return whether this is pip, or one of conda's internal packages such as _openmp_mutex."""
    return package == "pip" or package.startswith("_")


def _without_build_string(requirement: UserRequirement) -> UserRequirement:
    """Drop an exported build string, which belongs to one channel and one system."""
    exported = re.fullmatch(_EXPORTED_SPEC, requirement.text)
    return requirement._replace(text=exported["name_and_version"]) if exported else requirement


def _import_channels(editor: ManifestEditor, name: str, channels: list[str], where: str) -> list[str]:
    """Add the channels that conda-forge does not stand in for, and return notes on the others."""
    kept = []
    notes = []
    for channel in channels:
        without_label, _, _ = channel.partition("/")
        if without_label not in _REPLACED_CHANNELS:
            kept.append(check_channel(channel, where))
        elif channel not in (_CONDA_FORGE, _NO_DEFAULTS):
            notes.append(f"conda-forge replaces the channel {channel}")
    editor.set(name, channels=[_CONDA_FORGE, *kept] if kept else None)
    return notes


def _notes_on_what_was_left_out(imported: ImportedRequirements) -> list[str]:
    notes = []
    asked_for = {requirement.name for requirement in imported.pip}
    unused = [constraint.text for constraint in imported.constraints if constraint.name not in asked_for]
    if unused:
        listed = ", ".join(unused)
        notes.append(
            f"left out the constraints on packages that are not asked for; `envbuilder add` takes them: {listed}"
        )
    for option in imported.skipped_options:
        notes.append(f"left out the option {option}; indexes belong in pip.conf or uv.toml")
    return notes
