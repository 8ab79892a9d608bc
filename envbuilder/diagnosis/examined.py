"""Choose the frameworks of an environment that a live `doctor` examines."""

from collections.abc import Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.diagnosis.installed_stack import InstalledStack
from envbuilder.diagnosis.python_environment import PythonEnvironment
from envbuilder.environment.generation import Generation
from envbuilder.frameworks.identify import identify, identify_each, joined, passed_over, without_bystanders
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding
from envbuilder.model.kinds import DEFAULT_FRAMEWORK, Framework
from envbuilder.model.stack import PartialStack


class Examined:
    """The frameworks that are examined. There is at least one, though it may turn out not to be installed."""

    def __init__(
        self, environment: PythonEnvironment, machine: Machine, catalog: Catalog, asked_for: Sequence[Framework]
    ) -> None:
        """Take those that are `asked_for`; or else those of our own build's stack, or all that are there for a GPU."""
        listed = identify_each(environment.packages)
        generation = Generation.read(environment.prefix)
        for_the_gpu = generation.stack.versions if generation else without_bystanders(listed, machine.platform)
        self.frameworks = frameworks = tuple(asked_for or for_the_gpu or [DEFAULT_FRAMEWORK])
        absent = identify(environment.packages).with_versions({})._replace(source=None, package="")
        self.stacks = [
            InstalledStack(each, listed.get(each, absent), environment, machine, catalog) for each in frameworks
        ]
        self._passed_over = {each: stack for each, stack in listed.items() if each not in frameworks and not asked_for}

    @property
    def has_framework(self) -> bool:
        return any(installed.site for installed in self.stacks)

    def stack(self) -> PartialStack:
        """Return the frameworks as one stack, with the CUDA that the first of them loads."""
        return joined(installed.stack_as_far_as_known() for installed in self.stacks)

    def details(self) -> list[str]:
        """Return a line for each library file that any of them would load."""
        return list(dict.fromkeys(line for installed in self.stacks for line in installed.describe_resolved_files()))

    def notes(self) -> list[Finding]:
        """Return a note for each framework that is installed and was passed over."""
        return [passed_over(stack, "doctor") for stack in self._passed_over.values()]
