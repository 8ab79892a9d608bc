"""Recognise the pins that were written for Anaconda's channel, whose versions conda-forge need not have."""

import re

from envbuilder.model.requirements import UserRequirement
from envbuilder.model.specifiers import pinned_series, pinned_version
from envbuilder.project.conversion import dumps, known_packages
from envbuilder.project.importers.imported import ImportedRequirements

# By name, or by the end of an address.
CHANNEL = r"(defaults|anaconda|main)(/label/.+)?|.*\bpkgs/(main|free|r|msys2)/?"


def is_used_by(imported: ImportedRequirements) -> bool:
    """Return whether a file takes packages from Anaconda's channel, as one that names no channel does."""
    return not imported.channels or any(re.fullmatch(CHANNEL, channel) for channel in imported.channels)


def pinned_release(requirement: UserRequirement, is_channel_used: bool) -> str:
    """Return the one release of a Python package that a line pins in Anaconda's channel; empty for any other line."""
    channel, _, _ = requirement.text.rpartition("::")
    is_from_anaconda = re.fullmatch(CHANNEL, channel) if channel else is_channel_used
    if not is_from_anaconda or not _has_wheels(requirement):
        return ""
    series = pinned_series(requirement.specifier) or ""
    return pinned_version(requirement.specifier) or (series if series.count(".") > 1 else "")


def _has_wheels(requirement: UserRequirement) -> bool:
    """Return whether, as far as its name tells, a wheel can stand in for a conda package."""
    name = requirement.name
    needs_conda = known_packages.stays_in_conda(name) or known_packages.is_part_of_condas_builds(name)
    return dumps.is_python_package(requirement) and not needs_conda
