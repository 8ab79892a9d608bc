"""One build, as a part of its environment."""

from pathlib import Path
from typing import NamedTuple

from envbuilder.environment.generation import Generation
from envbuilder.environment.store import Environment
from envbuilder.model.stack import PartialStack


class Installation(NamedTuple):
    """The build that an environment has, or is about to have, for one group of its locks."""

    environment: Environment
    group: str
    generation: Generation

    @property
    def name(self) -> str:
        return self.environment.name

    @property
    def stack(self) -> PartialStack:
        return self.generation.stack

    @property
    def path(self) -> Path:
        """The path to give to people: the stable link if it leads to this build, or else the build's own."""
        return self.environment.usable_path(self.group, self.generation)
