"""Where environments live. Each build is a generation at its final path; state.json says which one is current.

Paths are compared by what they lead to, never by how they are spelt. A home may be reached through a link, and may
have been copied or moved since its state was written.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from envbuilder.environment import places, usage
from envbuilder.environment.generation import Generation, record_path
from envbuilder.environment.layout import read_state, write_state
from envbuilder.environment.places import STATE_NAME
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, InTheWayError, PathTakenError
from envbuilder.system import files

_LINK_NAME = "current"


@dataclass
class State:
    """state.json. Each build's path is the one that it was built at."""

    name: str
    project: Path
    current: dict[str, Path] = field(default_factory=dict)  # by lock group
    failed: dict[str, Path] = field(default_factory=dict)
    prefix: Path | None = None  # from --prefix
    places: list[Path] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)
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


class Environment:
    """A name in a project. It has one current generation for each group of its locks that is installed."""

    def __init__(self, folder: Path, state: State) -> None:
        self.folder, self.state = folder, state
        if state.prefix and places.rival_owner(places.place_beside(state.prefix), folder):
            state.prefix = None  # this home is a copy, and the original still builds there

    @property
    def name(self) -> str:
        return self.state.name

    @property
    def project(self) -> Path:
        return self.state.project

    @classmethod
    def read(cls, folder: Path) -> Environment | None:
        """The environment whose folder this is; None if it is not one."""
        stored = None if files.is_link(folder) else read_state(folder / STATE_NAME)
        try:
            return cls(folder, State.from_json(stored)) if stored else None
        except (KeyError, TypeError, AttributeError):
            return None

    @classmethod
    def of(cls, project: Path, name: str, home: Path | None = None) -> Environment:
        """A project's environment in this user's home, whether or not it has been built."""
        home = home or files.home()
        folder = home / "envs" / f"{name}-{project_id(project, home)}"
        return cls.read(folder) or cls(folder, State(name, project))

    def reread(self) -> Environment:
        """This environment as it is on disk now, for a caller that has just taken the project's lock."""
        return Environment.read(self.folder) or Environment(self.folder, State(self.name, self.project))

    def save(self) -> None:
        write_state(self.folder / STATE_NAME, self.state.to_json())

    @property
    def bytecode_folder(self) -> Path:
        """Where its programs keep compiled Python, so that nothing is written into a build."""
        return self.folder / "bytecode"

    @property
    def exists(self) -> bool:
        return os.path.exists(self.folder / STATE_NAME)

    @property
    def is_orphan(self) -> bool:
        """Whether its project's folder is gone. One that we may not look into is not."""
        try:
            os.stat(self.project)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False

    # Finding its builds

    def current(self) -> dict[str, Generation]:
        return self._generations(self.state.current)

    def failed(self) -> dict[str, Generation]:
        return self._generations(self.state.failed)

    def _generations(self, built_at: dict[str, Path]) -> dict[str, Generation]:
        found = {}
        for group, path in built_at.items():
            if here := self._locate(path):
                is_moved = not files.is_same(here, path)
                if generation := Generation.read(here if is_moved else path, is_moved):
                    found[group] = generation
        return found

    def _locate(self, built_at: Path) -> Path | None:
        """Where this environment has the build that was made at `built_at`; None if it is another's."""
        if built_at.parent.name == self.folder.name:
            return self.folder / built_at.name
        return built_at if self._owns(built_at.parent) else None

    def _owns(self, place: Path) -> bool:
        return places.is_marked(place) and not places.rival_owner(place, self.folder)

    def _outside_places(self) -> list[Path]:
        """The places that --prefix made, and whose builds this environment may delete."""
        owned = [place for place in self.state.places if place.name != self.folder.name and self._owns(place)]
        return [place for place in owned if not places.is_claim_doubtful(place, self.folder)]

    def renew_claims(self, project: Path) -> None:
        """Record where the home and the project are now, so that a later copy or move of either can be told."""
        for place in self._outside_places():
            if not places.names_owner(place, self.folder):
                places.mark(place, self.folder)
        if self.project != project and self.project.resolve() == project:
            self.state.project = project
            self.save()

    def builds(self) -> list[Path]:
        """Every numbered folder of this environment's, whole or not."""
        own = [self.folder] if places.is_marked(self.folder) else []
        return [build for place in (*own, *self._outside_places()) for build in places.builds_in(place)]

    def builds_besides(self, kept: Sequence[Path]) -> list[Path]:
        """All builds but those that were made at the paths in `kept`."""
        here = [path for path in map(self._locate, kept) if path]
        return [build for build in self.builds() if not any(files.is_same(build, path) for path in here)]

    # Making a build

    def choose_prefix(self, prefix: Path) -> None:
        """Have the environment appear at `prefix`, which must be new, empty or a link that it may take over."""
        prefix, link = Path(os.path.abspath(prefix)), self.link("")
        if prefix.name == link.name and (prefix == link or files.is_same(prefix.parent, link.parent)):
            return
        if os.path.lexists(prefix) and not self._is_own_link(prefix) and not _is_empty_folder(prefix):
            raise PathTakenError(f"{prefix} exists and is not this environment's", hint="choose a new or empty folder")
        self.state.prefix = prefix

    def _next_place(self) -> Path:
        return places.place_beside(self.state.prefix) if self.state.prefix else self.folder

    def is_placed(self, generation: Generation) -> bool:
        """Whether the build is where a new one would be made."""
        return not generation.is_moved and files.is_same(generation.prefix.parent, self._next_place())

    def new_prefix(self, keep: list[Path]) -> Path:
        """Make an empty folder for the next build. Half-built ones but `keep` go first. The caller holds the lock."""
        place = self._next_place()
        if any(character in str(place)[2:] for character in (os.pathsep, "\n")):
            problem = f"{str(place)!r} holds {os.pathsep!r} or a line break, which search paths cannot"
            raise InputError(problem, hint="choose another ENVBUILDER_HOME or --prefix")
        files.require_utf8(place, "choose another ENVBUILDER_HOME or --prefix")
        if place != self.folder and os.path.lexists(place) and not self._owns(place) and not _is_empty_folder(place):
            raise PathTakenError(f"{place} exists and is not this environment's", hint="choose another --prefix")
        if not any(files.is_same(place, known) for known in self.state.places):
            self.state.places = sorted({*self.state.places, place})
        self.state.is_removed = False
        self.save()
        places.mark(place, self.folder)
        named = [*self.state.current.values(), *self.state.failed.values()]
        for build in self.builds_besides([*keep, *named]):
            generation = Generation.read(build)
            if not (generation and generation.record.published) and not usage.is_in_use(build):
                delete_build(build)
        # A number that the state still names is not used again, or the new build would pass for that one.
        last = max((int(path.name[1:]) for path in (*self.builds(), *named)), default=0)
        prefix = place / f"g{last + 1}"
        prefix.mkdir()
        return prefix

    def mark_failed(self, group: str, generation: Generation) -> None:
        generation.save()
        self.state.failed[group] = generation.prefix
        self.save()

    def publish(self, group: str, generation: Generation) -> None:
        """Make a build the current one. Groups that its locks no longer have stop being current."""
        groups = generation.record.groups
        generation.record.published, generation.record.pending = True, None
        generation.save()
        self.state.current = {name: path for name, path in self.state.current.items() if name in groups}
        self.state.current[group] = generation.prefix
        self.state.failed = {name: path for name, path in self.state.failed.items() if name in groups and name != group}
        self.state.links = sorted({*self.state.links, *map(self.link, self.state.current)})
        self.save()
        self._mend_links()

    # The stable paths

    def link(self, group: str) -> Path:
        """The path that people, editors and kernels use, which stays the same across rebuilds."""
        base = self.state.prefix or self.folder / _LINK_NAME
        return base.with_name(f"{base.name}-{group}") if group else base

    def usable_path(self, group: str, generation: Generation) -> Path:
        link = self.link(group)
        return link if files.is_same(link, generation.prefix) else generation.prefix

    def _is_own_link(self, link: Path) -> bool:
        if files.is_same(link.parent, self.folder):
            return files.is_link(link)
        place = places.place_of_link(link)
        return place is not None and not places.rival_owner(place, self.folder)

    def _own_links(self) -> list[Path]:
        outside = [link for link in self.state.links if link.parent.name != self.folder.name]
        return [link for link in (*self.folder.glob(f"{_LINK_NAME}*"), *outside) if self._is_own_link(link)]

    def _mend_links(self) -> None:
        """Make the links follow state.json, which a kill may have left them behind."""
        wanted = {self.link(group): built.prefix for group, built in self.current().items() if not built.is_moved}
        for link in self._own_links():
            if not any(link.name == other.name and files.is_same(link.parent, other.parent) for other in wanted):
                link.unlink(missing_ok=True)
        for link, prefix in wanted.items():
            if files.is_same(link, prefix):
                continue
            if _is_empty_folder(link):
                link.rmdir()
            if os.path.lexists(link) and not self._is_own_link(link):
                raise InTheWayError(f"{link} is in the way, and is not envbuilder's", hint="move it and run this again")
            _point(link, prefix)

    # Deleting

    def remove(self, builds: Sequence[Path]) -> None:
        """Delete the environment with these builds of it. Any others stay for `clean`.

        Unless some stay, nothing is written, so this works on a full disk. It stops being listed before any package
        goes.
        """
        for build in builds:  # all the records first, so that a kill leaves none of them listed
            record_path(build).unlink(missing_ok=True)
        for build in builds:
            files.remove_tree(build)
        spared = self.builds()
        for link in self._own_links():
            # One that still leads somewhere stays: a program may have been started through it.
            if not link.exists() or (not spared and link.parent == self.folder):
                link.unlink(missing_ok=True)
        if spared:
            self.state.current, self.state.failed, self.state.is_removed = {}, {}, True
            self.save()
        else:
            for leftover in filter(_is_empty_folder, self.folder.glob(f"{_LINK_NAME}*")):  # of a failed junction
                leftover.rmdir()
            for place in (*self._outside_places(), self.folder):
                places.clear_away(place)


def delete_build(build: Path) -> None:
    record_path(build).unlink(missing_ok=True)
    files.remove_tree(build)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not files.is_link(path) and not any(path.iterdir())


def _point(link: Path, prefix: Path) -> None:
    if sys.platform == "win32":
        import _winapi

        if files.is_link(link):
            link.unlink()
        # Network drives and exFAT have no junctions; the generation's own path is then the one that is shown.
        with contextlib.suppress(OSError):
            _winapi.CreateJunction(str(prefix), str(link))
    else:
        staged = prefix.with_name("link")
        staged.unlink(missing_ok=True)
        staged.symlink_to(prefix)
        os.replace(staged, link)


def environments_in(home: Path) -> list[Environment]:
    return [environment for folder in _folders_in(home) if (environment := Environment.read(folder))]


def _folders_in(home: Path) -> list[Path]:
    try:
        return sorted((home / "envs").iterdir())
    except OSError:
        return []


def project_id(project: Path, home: Path | None = None) -> str:
    """The end of the names of a project's folders in the home.

    It is a hash of the path at which the project was first built. A project that the home knows by another path, such
    as through a link left behind after a move, keeps the id that it has.
    """
    known = _projects_by_id(home or files.home())
    # The spelling is tried first, since looking at every other project's folder could wait on a dead mount.
    found = [key for key in known if known[key] == project]
    found = found or [key for key in known if files.is_same(known[key], project)]
    if found:
        return found[0]
    # A project that has moved on may have taken this path's hash with it.
    seeds = (os.fsencode(os.path.normcase(project)) + b"+" * attempt for attempt in itertools.count())
    hashes = (hashlib.sha256(seed).hexdigest()[:8] for seed in seeds)
    return next(key for key in hashes if key not in known)


def _projects_by_id(home: Path) -> dict[str, Path]:
    found = {}
    for folder in _folders_in(home):
        with contextlib.suppress(InputError):  # another project's newer format is no obstacle to this one
            if project := (read_state(folder / STATE_NAME) or {}).get("project"):
                found[folder.name.rpartition("-")[2]] = Path(str(project))
    return found
