"""An environment on its way from a dependency file to the manifest."""

from dataclasses import dataclass, field

from envbuilder.model.requirements import UserRequirement
from envbuilder.project.importers.reasons import Changes


@dataclass
class Draft:
    """What will be written, and all that there is to say about it."""

    changes: Changes
    releases: str = ""  # a specifier for the framework
    pythons: str = ""  # a specifier
    pip: list[UserRequirement] = field(default_factory=list)
    conda: list[UserRequirement] = field(default_factory=list)
    preferred: list[UserRequirement] = field(default_factory=list)
    # By name on PyPI, the lines of a dump or a freeze. These list what was installed, from wherever it came.
    installed: dict[str, str] = field(default_factory=dict)
    # By name on PyPI, the pins for Anaconda's channel in a file written by hand. They are also among `installed`.
    moved_from_conda: dict[str, UserRequirement] = field(default_factory=dict)
    is_complete: bool = False  # the file gives the version of every package, direct or not
    remarks: list[str] = field(default_factory=list)  # whole sentences, which come before the changes
