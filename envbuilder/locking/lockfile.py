"""One conda-lock.yml: ours, whose extra facts are in custom_metadata, or one that stock conda-lock wrote."""

from __future__ import annotations

import functools
import json
import re
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from envbuilder.frameworks.tensorflow.identify import identify
from envbuilder.locking import content
from envbuilder.machine import described
from envbuilder.machine.model import Machine
from envbuilder.model.documents import Json
from envbuilder.model.errors import DamagedLockError, NewerFormatError
from envbuilder.model.kinds import Manager, Platform
from envbuilder.model.stack import ListedPackage, PartialStack
from envbuilder.model.versions import Numbers, numbers
from envbuilder.project.lock_paths import ENVIRONMENT_NAME
from envbuilder.project.manifest import check_variable
from envbuilder.system import generated
from envbuilder.system.textio import locate, parse_json, parse_yaml, refuse_conflicts

LOCK_FORMAT = 1
# Locks are made for this C library unless a target's is older: RHEL 8 has it, and current wheels need it.
DEFAULT_GLIBC = (2, 28)
_KEY = "envbuilder."
_FILENAME = r"\w[\w.+!@~-]*\.(conda|bz2|whl|gz|zip)"


class LockedPackage(NamedTuple):
    manager: Manager
    name: str
    version: str
    url: str
    sha256: str  # for git, the commit
    md5: str = ""
    depends: tuple[str, ...] = ()
    size: int = 0

    @property
    def filename(self) -> str:
        return unquote(self.url.partition("#")[0].partition("?")[0].rpartition("/")[2])

    @property
    def subdirectory(self) -> str:
        """Where the package lies below the top of its archive."""
        return unquote(self.url.partition("#subdirectory=")[2])

    def as_listed(self) -> ListedPackage:
        return ListedPackage(self.manager, self.name, self.version, self.build)

    @property
    def is_git(self) -> bool:
        return self.url.startswith("git+")

    @property
    def build(self) -> str:
        return self.filename.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]


class LocalPackage(NamedTuple):
    """A package in the project's own tree. It has no hash; its dependencies are locked like any other."""

    name: str
    path: str
    editable: bool


class Lock:
    """The packages are read on first use, since a command with nothing to do needs only the head."""

    def __init__(self, text: str, path: Path, platform: Platform | None = None) -> None:
        self.text, self.path, where = text, path, str(path)
        refuse_conflicts(text, where)
        self.is_ours = generated.is_generated(text)
        # Only in our own layout is the head known to come first.
        head = parse_yaml(text.partition("\npackage:")[0], where) if generated.is_intact(text) else self._document
        if not isinstance(head, dict) or not isinstance(head.get("metadata"), dict):
            raise DamagedLockError("not a conda-lock file: it has no `metadata`", where=where)
        custom = head["metadata"].get("custom_metadata")
        self._facts = {k.removeprefix(_KEY): v for k, v in custom.items()} if isinstance(custom, dict) else {}
        for what, version in (("conda-lock", head.get("version")), ("envbuilder lock", self._facts.get("format", "1"))):
            if version != str(LOCK_FORMAT):
                raise NewerFormatError(what, version, LOCK_FORMAT, where=where)
        try:
            self._read_head(head["metadata"], platform)
        except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
            raise self._damaged(f"its metadata is damaged ({error!r})", "metadata") from None

    def _read_head(self, metadata: Json, platform: Platform | None) -> None:
        def fact(key: str, default: Any) -> Any:
            return parse_json(self._facts[key], str(self.path)) if key in self._facts else default

        platforms = [cast(Platform, str(name)) for name in metadata["platforms"]]
        self.platform: Platform = platform if platform and platform in platforms else platforms[0]
        self.channels = [str(channel["url"]) for channel in metadata["channels"]]
        self.inputs = str(self._facts.get("inputs", ""))
        self.groups = [str(name) for name in fact("groups", [""])]
        self.glibc: Numbers = numbers(self._facts.get("glibc", ""))
        self.variables = {k: check_variable(k, str(v), str(self.path)) for k, v in fact("variables", {}).items()}
        self.local = [LocalPackage(str(name), str(path), bool(editable)) for name, path, editable in fact("local", [])]
        self.direct = [str(name) for name in fact("direct", [])]
        self.git_requirements = [str(text) for text in fact("git", [])]
        self.channel_names = {base: str(name) for base, name in fact("channels", {}).items()}
        self._sizes = {name: int(size) for name, size in fact("sizes", {}).items()}
        self._targets = {name: dict(table) for name, table in fact("targets", {}).items()}
        pins = fact("stack", None)
        self._stack = (
            PartialStack.from_pins({k: v and str(v) for k, v in pins.items()}, pins["source"]) if pins else None
        )

    def _damaged(self, problem: str, *words: str) -> DamagedLockError:
        hint = "restore it from version control, or write it anew with `envbuilder lock --upgrade`"
        return DamagedLockError(problem, where=locate(self.text, str(self.path), *words), hint=hint)

    @functools.cached_property
    def _document(self) -> Any:
        return parse_yaml(self.text, str(self.path))

    @functools.cached_property
    def digest(self) -> str:
        """A checksum of the text. Two locks with different digests may still have the same content."""
        return generated.checksum(self.text)

    @functools.cached_property
    def targets(self) -> dict[str, Machine]:
        return {name: described.from_table(table, lambda _: str(self.path)) for name, table in self._targets.items()}

    @functools.cached_property
    def stack(self) -> PartialStack:
        if self._stack:
            return self._stack
        return identify(package.as_listed() for package in self.packages)._replace(is_activated=True)

    @functools.cached_property
    def packages(self) -> list[LockedPackage]:
        entries = self._document.get("package")
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise self._damaged("`package` is not a list of packages", "package")
        wanted = [e for e in entries if e.get("platform") == self.platform and e.get("category", "main") == "main"]
        return [self._package(entry) for entry in wanted]

    def _package(self, entry: Json) -> LockedPackage:
        name = str(entry.get("name"))
        try:
            url = entry["source"]["url"] if entry.get("source") else entry["url"]
            depends = tuple(f"{key} {value}".strip() for key, value in (entry.get("dependencies") or {}).items())
            hashes = [entry["hash"].get(kind, "").lower() for kind in ("sha256", "md5")]
            package = LockedPackage(entry["manager"], name, entry["version"], url, hashes[0], hashes[1], depends)
            # These values become file names and lines of a requirements file.
            sound = (
                package.manager in ("conda", "pip")
                and re.fullmatch(r"\w[\w.-]*", name, re.ASCII)
                and re.fullmatch(r"[\w.+!-]+", package.version, re.ASCII)
                and re.fullmatch(r"(\$\{?\w+\}?/|[a-z+]+://)[!-~]+", url)
                and (package.is_git or re.fullmatch(_FILENAME, package.filename, re.ASCII))
            )
        except (KeyError, TypeError, AttributeError):
            sound = None
        if not sound:
            raise self._damaged(f"the entry of {name!r} is damaged", "package", f"name: {name}")
        if not package.is_git and not re.fullmatch(r"[\da-f]{64},([\da-f]{32})?|,[\da-f]{32}", ",".join(hashes)):
            raise self._damaged(f"{name} has no valid hash", "package", f"name: {name}")
        return package._replace(size=self._sizes.get(name, 0))


def write_lock(packages: list[LockedPackage], platform: Platform, channels: list[str], inputs: str, facts: Json) -> str:
    """Return the text of a lock. Nothing in it depends on when or where it was made.

    It is what conda-lock's own models would write, which a test checks. Importing them takes longer than solving.
    """
    ordered = sorted(packages)
    facts = {"format": str(LOCK_FORMAT), "inputs": inputs, **facts}
    facts["sizes"] = {package.name: package.size for package in ordered if package.size >= 5_000_000}
    metadata = {
        "content_hash": {platform: inputs},
        "channels": [{"url": url, "used_env_vars": re.findall(r"\$\{(\w+)\}", url)} for url in channels],
        "platforms": [platform],
        "sources": [ENVIRONMENT_NAME],
        "custom_metadata": {
            _KEY + key: value if isinstance(value, str) else json.dumps(value, sort_keys=True)
            for key, value in facts.items()
            if value
        },
    }
    entries = [_entry(package, platform) for package in ordered]
    return content.stamp(content.dump_lock({"version": LOCK_FORMAT, "metadata": metadata, "package": entries}))


def _entry(package: LockedPackage, platform: Platform) -> Json:
    """Return a package as conda-lock's format has it."""
    hashes = {"md5": package.md5, "sha256": package.sha256}
    entry: Json = {
        "name": package.name,
        "version": package.version,
        "manager": package.manager,
        "platform": platform,
        "dependencies": dict(sorted(spec.partition(" ")[::2] for spec in package.depends)),
        "url": package.url,
        "hash": {kind: digest for kind, digest in hashes.items() if digest},
    }
    if package.is_git:
        entry["source"] = {"type": "url", "url": package.url}
    return entry | {"category": "main", "optional": False}
