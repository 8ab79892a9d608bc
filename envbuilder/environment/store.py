"""Where environments live. Each build is a generation at its final path; state.json says which one is current."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from envbuilder import files
from envbuilder.errors import InputError, InTheWayError, NewerFormatError, NotInstalledError, did_you_mean
from envbuilder.selection.stack import Stack

Json = dict[str, Any]

STATE_FORMAT = 1
OWN_FOLDER = ".envbuilder"
_OWNER = ".envbuilder-owner"


def _read(path: Path) -> Json:
    """A missing or damaged file reads as empty, which nothing takes for a finished environment."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if isinstance(content, dict) and content.get("version") != STATE_FORMAT:
        raise NewerFormatError("environment", content.get("version"), STATE_FORMAT, where=str(path))
    return content if isinstance(content, dict) else {}


def _write(path: Path, content: Json) -> None:
    files.write_atomically(path, json.dumps({"version": STATE_FORMAT, **content}, indent=1))


def project_id(project: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.normcase(project))).hexdigest()[:8]


def python_of(prefix: Path) -> Path:
    return prefix / "python.exe" if sys.platform == "win32" else prefix / "bin" / "python"


def site_packages_of(prefix: Path) -> list[Path]:
    found = [*prefix.glob("lib/python*/site-packages"), prefix / "Lib" / "site-packages"]
    return list(dict.fromkeys(path.resolve() for path in found if path.is_dir()))


class Generation:
    """One installed prefix. Its record is written last, so a prefix without one is half-built."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.record = _read(prefix / OWN_FOLDER / "record.json")

    @property
    def is_whole(self) -> bool:
        return bool(self.record) and python_of(self.prefix).exists()

    @property
    def stack(self) -> Stack:
        return Stack.from_pins(self.record["pins"], self.record["source"])

    def update(self, **values: Any) -> None:
        self.record |= values
        _write(self.prefix / OWN_FOLDER / "record.json", self.record)


class Environment:
    """A name in a project. It has one current generation for each group of its locks that is installed."""

    def __init__(self, folder: Path, name: str = "", project: Path | None = None) -> None:
        self.folder = folder
        self.state = _read(folder / "state.json") or {
            "name": name,
            "project": str(project),
            "current": {},
            "failed": {},
        }
        self.name: str = self.state["name"]
        self.project = Path(self.state["project"])

    @classmethod
    def of(cls, project: Path, name: str) -> Environment:
        return cls(files.home() / "envs" / f"{name}-{project_id(project)}", name, project)

    def save(self) -> None:
        _write(self.folder / "state.json", self.state)

    def generations(self, kind: str) -> dict[str, Generation]:
        """The "current" or "failed" ones that are whole, by group."""
        found = {group: Generation(Path(path)) for group, path in self.state[kind].items()}
        return {group: generation for group, generation in found.items() if generation.is_whole}

    def link(self, group: str) -> Path:
        """The path that people, editors and kernels use, which stays the same across rebuilds."""
        base = Path(self.state.get("prefix") or self.folder / "current")
        return base.with_name(f"{base.name}-{group}") if group else base

    def choose_prefix(self, prefix: Path) -> None:
        prefix = Path(os.path.abspath(prefix))
        if prefix == self.link(""):
            return
        if files.is_link(prefix) or (prefix.exists() and (not prefix.is_dir() or any(prefix.iterdir()))):
            raise InputError(f"{prefix} exists and is not this environment's", hint="choose a new or empty folder")
        self.state["prefix"] = str(prefix)

    def _home_of_generations(self) -> Path:
        link = self.link("")
        return link.with_name(f".{link.name}.envbuilder") if self.state.get("prefix") else self.folder

    def _owns(self, folder: Path) -> bool:
        marker = folder / _OWNER
        return not files.is_link(folder) and marker.is_file() and marker.read_text() == self.folder.name

    def is_placed(self, generation: Generation) -> bool:
        return generation.prefix.parent == self._home_of_generations()

    def new_prefix(self, keep: list[Path]) -> Path:
        """An empty folder for the next generation. Unpublished ones but `keep` go first; the caller holds the lock."""
        parent = self._home_of_generations()
        if re.search(f"[{os.pathsep}\n]", str(parent)[2:]):
            problem = f"{str(parent)!r} holds {os.pathsep!r} or a line break, which search paths cannot"
            raise InputError(problem, hint="choose another ENVBUILDER_HOME or --prefix")
        if parent != self.folder and not self._owns(parent) and parent.exists() and any(parent.iterdir()):
            raise InputError(f"{parent} exists and is not this environment's", hint="choose another --prefix")
        self.state["places"] = sorted({*self.state.get("places", []), str(parent)})
        self.save()
        files.write_atomically(parent / _OWNER, self.folder.name)
        for prefix in self.spare_prefixes():
            if prefix not in keep and not Generation(prefix).record.get("published"):
                files.remove_tree(prefix)
        last = max((int(path.name[1:]) for path in self._prefixes()), default=0)
        (parent / f"g{last + 1}").mkdir()
        return parent / f"g{last + 1}"

    def _places(self) -> list[Path]:
        return [place for place in map(Path, self.state.get("places", [])) if self._owns(place)]

    def _prefixes(self) -> list[Path]:
        return [path for place in self._places() for path in place.iterdir() if re.fullmatch(r"g[0-9]+", path.name)]

    def spare_prefixes(self, failed_too: bool = False) -> list[Path]:
        """Earlier and half-built generations."""
        used = [*self.state["current"].values(), *([] if failed_too else self.state["failed"].values())]
        return [prefix for prefix in self._prefixes() if str(prefix) not in used]

    def mark_failed(self, group: str, generation: Generation) -> None:
        self.state["failed"][group] = str(generation.prefix)
        self.save()

    def publish(self, group: str, generation: Generation, groups: list[str]) -> None:
        """`groups` are all that the locks now have; any other stops being current."""
        generation.update(published=True)
        kept = {name: path for name, path in self.state["current"].items() if name in groups}
        self.state["current"] = kept | {group: str(generation.prefix)}
        self.state["failed"] = {
            name: path for name, path in self.state["failed"].items() if name in groups and name != group
        }
        self.state["links"] = sorted(
            {*self.state.get("links", []), *(str(self.link(g)) for g in self.state["current"])}
        )
        self.save()
        self.mend_links()

    def _is_our_link(self, link: Path) -> bool:
        return files.is_link(link) and link.resolve().parent in [place.resolve() for place in self._places()]

    def mend_links(self) -> None:
        """Make the links follow state.json, which a kill may have left them behind."""
        wanted = {self.link(group): Path(path) for group, path in self.state["current"].items()}
        for link in map(Path, self.state.get("links", [])):
            if link not in wanted and self._is_our_link(link):
                link.unlink()
        for link, prefix in wanted.items():
            if link.resolve() == prefix.resolve():
                continue
            if link.is_dir() and not files.is_link(link) and not any(link.iterdir()):
                link.rmdir()
            if os.path.lexists(link) and not self._is_our_link(link):
                raise InTheWayError(f"{link} is in the way, and is not envbuilder's", hint="move it and run this again")
            _point(link, prefix)

    def usable_path(self, group: str, generation: Generation) -> Path:
        link = self.link(group)
        return link if link.resolve() == generation.prefix.resolve() else generation.prefix

    def remove(self) -> int:
        """Delete what envbuilder made, and return the bytes freed. It stops being listed before any file goes."""
        self.state |= {"current": {}, "failed": {}}
        self.save()
        self.mend_links()
        prefixes = self._prefixes()
        freed = files.reclaimable_size([*prefixes, self.folder / "bytecode"])
        for prefix in prefixes:
            files.remove_tree(prefix)
        for place in self._places():
            if place != self.folder and [path.name for path in place.iterdir()] == [_OWNER]:
                files.remove_tree(place)
        files.remove_tree(self.folder)
        return freed


def _point(link: Path, prefix: Path) -> None:
    if sys.platform == "win32":
        import _winapi
        import contextlib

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


def all_environments() -> list[Environment]:
    states = sorted((files.home() / "envs").glob("*/state.json"))
    return [Environment(path.parent) for path in states if not files.is_link(path.parent) and _read(path)]


def resolve(name: str, project: Path, defined_here: bool) -> Environment:
    """The nearest project's, else the only one of that name."""
    own = Environment.of(project, name)
    if (own.folder / "state.json").exists():
        return own
    if defined_here:
        raise NotInstalledError(f"{name} is not installed for this project", hint=f"envbuilder install {name}")
    everything = all_environments()
    found = [environment for environment in everything if name in (environment.name, environment.folder.name)]
    if not found:
        hint = did_you_mean(name, {e.name for e in everything}, f"make it with `envbuilder create {name}`")
        raise InputError(f"there is no environment {name!r}", hint=hint)
    if len(found) > 1:
        listed = "".join(f"\n  {environment.folder.name}  ({environment.project})" for environment in found)
        raise InputError(
            f"several projects have a {name!r}:{listed}", hint="use one of these names, or go to its project"
        )
    return found[0]
