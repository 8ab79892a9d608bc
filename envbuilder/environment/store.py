"""Where environments live. Each build is a generation at its final path; state.json says which one is current.

Paths are compared by what they lead to, never by how they are spelt. A home may be reached through a link, and may
have been copied or moved since its state was written.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from envbuilder.environment import links, places, usage
from envbuilder.environment.generation import Generation, record_path
from envbuilder.environment.home import ENVIRONMENTS_FOLDER, STATE_NAME, folders_in, project_id
from envbuilder.environment.layout import read_versioned, write_versioned
from envbuilder.environment.places import is_empty_folder
from envbuilder.environment.state import State
from envbuilder.locking.facts import ONLY_GROUP
from envbuilder.model.errors import InputError, PathTakenError
from envbuilder.system import files

_DRIVE_LENGTH = len("C:")


class Environment:
    """A name in a project. It has one current generation for each group of its locks that is installed."""

    def __init__(self, folder: Path, state: State) -> None:
        self.folder = folder
        self.state = state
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
        """Read the environment whose folder this is; None if it is not one."""
        if files.is_link(folder):
            return None
        stored = read_versioned(folder / STATE_NAME)
        try:
            return cls(folder, State.from_json(stored)) if stored else None
        except (KeyError, TypeError, AttributeError):
            return None

    @classmethod
    def of(cls, project: Path, name: str, home: Path | None = None) -> Environment:
        """Return a project's environment in this user's home, whether or not it has been built."""
        home = home or files.home()
        folder = home / ENVIRONMENTS_FOLDER / f"{name}-{project_id(project, home)}"
        return cls.read(folder) or cls(folder, State(name, project))

    def reread(self) -> Environment:
        """Return this environment as it is on disk now, for a caller that has just taken the project's lock."""
        return Environment.read(self.folder) or Environment(self.folder, State(self.name, self.project))

    def save(self) -> None:
        write_versioned(self.folder / STATE_NAME, self.state.to_json())

    @property
    def bytecode_folder(self) -> Path:
        """Where its programs keep compiled Python, so that nothing is written into a build."""
        return self.folder / places.BYTECODE_FOLDER

    @property
    def exists(self) -> bool:
        """Whether a build of it was ever begun, and it has not been removed."""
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
        """Return the published builds that are whole, by group."""
        return self._generations(self.state.current)

    def failed(self) -> dict[str, Generation]:
        """Return the builds that failed verification and wait to be tried again, by group."""
        return self._generations(self.state.failed)

    def _generations(self, paths_by_group: dict[str, Path]) -> dict[str, Generation]:
        generations = {}
        for group, built_at in paths_by_group.items():
            lies_at = self._locate(built_at)
            if not lies_at:
                continue
            is_moved = not files.is_same(lies_at, built_at)
            if generation := Generation.read(lies_at if is_moved else built_at, is_moved):
                generations[group] = generation
        return generations

    def _locate(self, built_at: Path) -> Path | None:
        """Return where this environment has the build that was made at `built_at`; None if it is another's."""
        if built_at.parent.name == self.folder.name:
            return self.folder / built_at.name
        return built_at if self._owns(built_at.parent) else None

    def _owns(self, place: Path) -> bool:
        return places.is_marked(place) and not places.rival_owner(place, self.folder)

    def _outside_places(self) -> list[Path]:
        """Return the places that --prefix made, and whose builds this environment may delete."""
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
        """Return every numbered folder of this environment's, whole or not."""
        builds = places.builds_in(self.folder) if places.is_marked(self.folder) else []
        for place in self._outside_places():
            builds += places.builds_in(place)
        return builds

    def builds_besides(self, kept: Sequence[Path]) -> list[Path]:
        """Return all builds but those that were made at the paths in `kept`."""
        kept_here = [path for path in map(self._locate, kept) if path]
        return [build for build in self.builds() if not places.is_among(build, kept_here)]

    # Making a build

    def choose_prefix(self, prefix: Path) -> None:
        """Have the environment appear at `prefix`, which must be new, empty or a link that it may take over."""
        prefix = Path(os.path.abspath(prefix))
        link = self.link(ONLY_GROUP)
        is_there_already = prefix == link or links.is_same_link(prefix, link)
        if is_there_already:
            return
        if os.path.lexists(prefix) and not links.is_own_link(prefix, self.folder) and not is_empty_folder(prefix):
            raise PathTakenError(f"{prefix} exists and is not this environment's", hint="choose a new or empty folder")
        self.state.prefix = prefix

    def _next_place(self) -> Path:
        return places.place_beside(self.state.prefix) if self.state.prefix else self.folder

    def is_placed(self, generation: Generation) -> bool:
        """Return whether the build is where a new one would be made."""
        return not generation.is_moved and files.is_same(generation.prefix.parent, self._next_place())

    def new_prefix(self, keep: list[Path]) -> Path:
        """Make an empty folder for the next build. Half-built ones but `keep` go first. The caller holds the lock."""
        place = self._next_place()
        self._require_usable(place)
        self._claim(place)
        named = [*self.state.current.values(), *self.state.failed.values()]
        self._delete_unpublished(besides=[*keep, *named])
        # A number that the state still names is not used again, or the new build would pass for that one.
        prefix = places.next_build(place, after=[*self.builds(), *named])
        prefix.mkdir()
        return prefix

    def _require_usable(self, place: Path) -> None:
        """Raise if a build cannot work in `place`, or the place is someone else's."""
        after_drive = str(place)[_DRIVE_LENGTH:]
        if os.pathsep in after_drive or "\n" in after_drive:
            problem = f"{str(place)!r} holds {os.pathsep!r} or a line break, which search paths cannot"
            raise InputError(problem, hint="choose another ENVBUILDER_HOME or --prefix")
        files.require_utf8(place, "choose another ENVBUILDER_HOME or --prefix")
        if place != self.folder and os.path.lexists(place) and not self._owns(place) and not is_empty_folder(place):
            raise PathTakenError(f"{place} exists and is not this environment's", hint="choose another --prefix")

    def _claim(self, place: Path) -> None:
        """Record `place` in the state, and only then mark it, so that a kill leaves no place that nothing names."""
        if not places.is_among(place, self.state.places):
            self.state.places = sorted({*self.state.places, place})
        self.state.is_removed = False
        self.save()
        places.mark(place, self.folder)

    def _delete_unpublished(self, besides: Sequence[Path]) -> None:
        for build in self.builds_besides(besides):
            generation = Generation.read(build)
            was_published = generation is not None and generation.record.published
            if not was_published and not usage.is_in_use(build):
                delete_build(build)

    def mark_failed(self, group: str, generation: Generation) -> None:
        """Keep a build that failed verification, so that it can be looked at and tried again."""
        generation.save()
        self.state.failed[group] = generation.prefix
        self.save()

    def publish(self, group: str, generation: Generation) -> None:
        """Make a build the current one. Groups that its locks no longer have stop being current."""
        generation.record.published = True
        generation.record.pending = None
        generation.save()

        state = self.state
        groups = generation.record.groups
        state.current = {name: path for name, path in state.current.items() if name in groups}
        state.current[group] = generation.prefix
        state.failed = {name: path for name, path in state.failed.items() if name in groups}
        state.failed.pop(group, None)
        state.links = sorted({*state.links, *map(self.link, state.current)})
        self.save()
        self._mend_links()

    # The stable paths

    def link(self, group: str) -> Path:
        """Return the path that people, editors and kernels use, which stays the same across rebuilds."""
        base = self.state.prefix or self.folder / links.LINK_NAME
        return base if group == ONLY_GROUP else base.with_name(f"{base.name}-{group}")

    def usable_path(self, group: str, generation: Generation) -> Path:
        """Return the group's link if that leads to the build, or else the build's own path."""
        link = self.link(group)
        return link if files.is_same(link, generation.prefix) else generation.prefix

    def _mend_links(self) -> None:
        """Make the links follow state.json, which a kill may have left them behind."""
        wanted = {}
        for group, generation in self.current().items():
            if not generation.is_moved:
                wanted[self.link(group)] = generation.prefix
        links.mend(wanted, self.state.links, self.folder)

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
        for link in links.own_links(self.state.links, self.folder):
            # One that still leads somewhere stays: a program may have been started through it.
            goes_with_folder = not spared and link.parent == self.folder
            if not link.exists() or goes_with_folder:
                link.unlink(missing_ok=True)
        if spared:
            self.state.current = {}
            self.state.failed = {}
            self.state.is_removed = True
            self.save()
        else:
            links.remove_failed_junctions(self.folder)
            for place in (*self._outside_places(), self.folder):
                places.clear_away(place)


def delete_build(build: Path) -> None:
    """Delete a build, its record first, so that what a kill leaves does not pass for whole."""
    record_path(build).unlink(missing_ok=True)
    files.remove_tree(build)


def environments_in(home: Path) -> list[Environment]:
    """Read every environment in a home."""
    environments = [Environment.read(folder) for folder in folders_in(home)]
    return [environment for environment in environments if environment]
