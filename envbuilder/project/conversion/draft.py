"""An environment on its way from a dependency file to the manifest."""

from dataclasses import dataclass, field

from envbuilder.model.kinds import Framework
from envbuilder.model.requirements import UserRequirement
from envbuilder.project.importers.reasons import Changes


@dataclass
class Draft:
    """What will be written, and all that there is to say about it."""

    changes: Changes
    releases: dict[Framework, str] = field(default_factory=dict)  # a specifier for each of its frameworks
    on_cpu: set[Framework] = field(default_factory=set)  # those of them that are no part of the stack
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

    @property
    def in_stack(self) -> dict[Framework, str]:
        """The releases of the frameworks that get the GPU."""
        return {framework: releases for framework, releases in self.releases.items() if framework not in self.on_cpu}
