"""What a dependency file asks for, whatever its format."""

from dataclasses import dataclass, field

from envbuilder.model.requirements import UserRequirement, narrowed, with_wheel_version


@dataclass
class ImportedRequirements:
    """The contents of a dependency file and of the files that it includes."""

    pip: list[UserRequirement] = field(default_factory=list)
    conda: list[UserRequirement] = field(default_factory=list)
    # From -c files. They limit versions, and install nothing.
    constraints: list[UserRequirement] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # Options such as --index-url, which say how to install and not what.
    skipped_options: list[str] = field(default_factory=list)

    def constrained_pip(self) -> list[UserRequirement]:
        """Return the pip requirements, each with all that its repeats and the constraints ask of it."""
        merged: dict[tuple[str, str], UserRequirement] = {}
        for requirement in self.pip:
            for line in self._with_its_constraints(requirement):
                key = line.identity
                merged[key] = _merge(merged[key], line) if key in merged else line
        return list(merged.values())

    def _with_its_constraints(self, requirement: UserRequirement) -> list[UserRequirement]:
        """Return the requirement, followed by a narrower one for each constraint on its package."""
        if requirement.url.startswith("file:"):  # another machine's build folder; only its version is of use
            requirement = narrowed(with_wheel_version(requirement))
        lines = [requirement]
        for constraint in self.constraints:
            if constraint.name == requirement.name and not requirement.url:
                lines.append(narrowed(requirement, constraint.specifier, constraint.marker))
        return lines


def _merge(earlier: UserRequirement, later: UserRequirement) -> UserRequirement:
    """Return one requirement for two on the same package. An address wins over a range of versions."""
    if earlier == later or later.url:
        return later
    if earlier.url:
        return earlier
    with_all_extras = earlier._replace(extras=earlier.extras | later.extras)
    return narrowed(with_all_extras, later.specifier)
