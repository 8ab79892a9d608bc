"""What the home records about one environment."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.model.documents import Json


@dataclass
class State:
    """The contents of state.json. Each build's path is the one that it was built at."""

    name: str
    project: Path
    current: dict[str, Path] = field(default_factory=dict)  # by lock group
    failed: dict[str, Path] = field(default_factory=dict)
    prefix: Path | None = None  # from --prefix
    places: list[Path] = field(default_factory=list)  # every folder that it has built in
    links: list[Path] = field(default_factory=list)  # every stable path that it has had
    is_removed: bool = False  # `remove` had to spare a build, which `clean` is to free

    @classmethod
    def from_json(cls, stored: Json) -> State:
        return cls(
            name=stored["name"],
            project=Path(stored["project"]),
            current={group: Path(path) for group, path in stored["current"].items()},
            failed={group: Path(path) for group, path in stored["failed"].items()},
            prefix=Path(stored["prefix"]) if stored.get("prefix") else None,
            places=[Path(path) for path in stored.get("places", [])],
            links=[Path(path) for path in stored.get("links", [])],
            is_removed=stored.get("removed", False),
        )

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "project": str(self.project),
            "current": {group: str(path) for group, path in self.current.items()},
            "failed": {group: str(path) for group, path in self.failed.items()},
            "prefix": str(self.prefix) if self.prefix else None,
            "places": [str(path) for path in self.places],
            "links": [str(path) for path in self.links],
            "removed": self.is_removed,
        }
