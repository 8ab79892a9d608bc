"""Find and read the manifest: envbuilder.toml, or [tool.envbuilder] in pyproject.toml."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envbuilder.machine import described
from envbuilder.machine.model import Machine
from envbuilder.model.documents import Json
from envbuilder.model.errors import (
    AmbiguousEnvironmentError,
    CredentialError,
    InputError,
    NewerFormatError,
    UnknownEnvironmentError,
    did_you_mean,
)
from envbuilder.model.redact import holds_credential
from envbuilder.model.requirements import UserRequirement, parse_conda, parse_pip
from envbuilder.project.stack_packages import refuse_stack_package
from envbuilder.project.userfile import UserFile
from envbuilder.selection.constraints import Constraints, parse_python, parse_source, parse_specifier
from envbuilder.system.textio import locate, parse_toml

MANIFEST_FORMAT = 1
FILE_NAME = "envbuilder.toml"
DEFAULT_NAME = "tf-gpu"
# The target that stands for "any GPU from Pascal to Hopper", unless the manifest defines its own.
DEFAULT_TARGET = "default"
_KEYS = ("tensorflow", "python", "source", "pip", "conda", "channels", "variables", "targets", "portable")


class EnvironmentSpec(NamedTuple):
    """One environment as the manifest describes it."""

    name: str
    constraints: Constraints
    pip: tuple[UserRequirement, ...]
    conda: tuple[UserRequirement, ...]
    channels: tuple[str, ...]
    variables: dict[str, str]
    targets: dict[str, Machine]
    portable: bool
    has_targets: bool  # False while it only falls back on the default range


class Manifest(NamedTuple):
    file: UserFile  # as it was read
    text: str  # with any edits since; empty while there is no file
    environments: dict[str, EnvironmentSpec]
    targets: dict[str, Machine]

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def has_edits(self) -> bool:
        return self.text != self.file.text

    def with_text(self, text: str) -> Manifest:
        """This manifest as it would be with other text. Nothing is written."""
        return parse_manifest(text, self.file)

    def reread(self) -> Manifest:
        """Return the manifest as it is on disk now, without any edits."""
        file = UserFile.read(self.path)
        return self if file == self.file and not self.has_edits else parse_manifest(file.text, file)

    def require_savable(self) -> None:
        """Raise what `save` would, so that a caller can stop before it writes anything else."""
        if self.has_edits:
            self.file.require_editable()
            self.file.require_unchanged()

    def save(self) -> bool:
        """Write the edits, if there are any; True if so."""
        if self.has_edits:
            self.file.save_text(self.text)
        return self.has_edits

    @property
    def root(self) -> Path:
        return self.path.parent

    def default_name(self) -> str:
        if len(self.environments) > 1 and DEFAULT_NAME not in self.environments:
            raise AmbiguousEnvironmentError(
                "the project has several environments", hint=f"name one: {', '.join(self.environments)}"
            )
        return next(iter(self.environments)) if len(self.environments) == 1 else DEFAULT_NAME

    def name_or_default(self, name: str | None) -> str:
        """Return the environment that a command means: the one that it names, checked, or else the default."""
        return self.default_name() if name is None else check_name(name)

    def spec(self, name: str) -> EnvironmentSpec:
        if name not in self.environments:
            hint = did_you_mean(name, self.environments, f"make it with `envbuilder create {name}`")
            raise UnknownEnvironmentError(
                f"no environment {name!r} is defined", where=str(self.path) if self.text else "", hint=hint
            )
        return self.environments[name]


def check_name(name: str, where: str = "") -> str:
    """Names become folders and make targets, on every system."""
    reserved = re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name)
    if reserved or not re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,62}\w)?", name, re.ASCII):
        hint = "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"
        raise InputError(f"{name!r} cannot be a name", where=where, hint=hint)
    return name


def find_manifest(start: Path | None = None, climb: bool = True) -> Manifest:
    """The nearest project's, or an empty one for `start`. The search stays within a git repository."""
    start = (start or Path.cwd()).resolve()
    for folder in (start, *(start.parents if climb else ())):
        for path in filter(Path.is_file, (folder / FILE_NAME, folder / "pyproject.toml")):
            file = UserFile.read(path)
            if path.name == FILE_NAME or re.search(r"(?m)^[ \t]*\[tool\.envbuilder\b", file.text):
                return parse_manifest(file.text, file)
        if (folder / ".git").exists():
            break
    return Manifest(UserFile(start / FILE_NAME), "", {}, {})


def parse_manifest(text: str, file: UserFile) -> Manifest:
    path = file.path
    document = parse_toml(text, str(path))
    if path.name == "pyproject.toml":
        document = document.get("tool", {}).get("envbuilder", {})

    def at(*keys: str) -> str:
        return locate(text, str(path), *keys)

    if str(document.get("version", MANIFEST_FORMAT) if isinstance(document, dict) else 1) != str(MANIFEST_FORMAT):
        raise NewerFormatError("manifest", document["version"], MANIFEST_FORMAT, where=at("version"))
    top = _table(document, ("version", "environments", "targets"), at)
    targets = {}
    for name, table in _table(top.get("targets", {}), None, functools.partial(at, "targets")).items():
        here = functools.partial(at, "targets", name)
        targets[check_name(name, here())] = described.from_table(_table(table, described.TARGET_KEYS, here), here)
    environments = {
        name: _spec(name, table, targets, functools.partial(at, "environments", name))
        for name, table in _table(top.get("environments", {}), None, functools.partial(at, "environments")).items()
    }
    return Manifest(file, text, environments, targets)


def _table(value: Any, known: Sequence[str] | None, at: Callable[..., str]) -> Json:
    """With `known` keys, letter case does not matter and any other key is an error."""
    if not isinstance(value, dict):
        raise InputError("expected a table", where=at())
    seen: set[str] = set()
    for key in value:
        if known and key.lower() not in known:
            hint = did_you_mean(key.lower(), known, f"the keys here are {', '.join(known)}")
            raise InputError(f"unknown key {key!r}", where=at(key), hint=hint)
        if known and key.lower() in seen:
            raise InputError(f"{key!r} is given twice", where=at(key))
        seen.add(key.lower())
    return {key.lower() if known else key: item for key, item in value.items()}


def _text(value: Any, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError("expected text", where=where, hint="put the value in quotes")
    return str(value)


def check_variable(name: str, value: str, where: str = "") -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in value:
        raise InputError(f"{name!r} cannot be an environment variable", where=where, hint="use letters, digits and _")
    return value


def check_channel(channel: str, where: str = "") -> str:
    hint = "give a name such as conda-forge; passwords, tokens and local folders belong in .condarc"
    if holds_credential(channel, is_conda=True):
        raise CredentialError(f"the channel {channel!r} holds a credential", where=where, hint=hint)
    if not re.fullmatch(r"(https?://)?\w[\w./:%-]*", channel, re.ASCII):
        raise InputError(f"{channel!r} cannot be a channel", where=where, hint=hint)
    return channel


def _spec(name: str, value: Any, targets: dict[str, Machine], at: Callable[..., str]) -> EnvironmentSpec:
    check_name(name, at())
    table = _table(value, _KEYS, at)

    def one(key: str, parse: Callable[[str, str], Any], default: Any = None) -> Any:
        return parse(_text(table[key], at(key)), at(key)) if key in table else default

    def many(key: str, parse: Callable[[str, str], Any]) -> tuple[Any, ...]:
        items = table.get(key, [])
        texts = [_text(item, at(key)) for item in (items if isinstance(items, list) else [items])]
        return tuple(parse(text, at(key, text[:100])) for text in texts)

    def target(text: str, where: str) -> str:
        if text not in (*targets, DEFAULT_TARGET):
            raise InputError(
                f"no target {text!r}", where=where, hint=did_you_mean(text, targets, f"add [targets.{text}]")
            )
        return text

    pip = many("pip", lambda text, where: refuse_stack_package(parse_pip(text, where), where))
    conda = many("conda", lambda text, where: refuse_stack_package(parse_conda(text, where), where))
    variables = {}
    for key, item in _table(table.get("variables", {}), None, functools.partial(at, "variables")).items():
        text = str(item).lower() if isinstance(item, bool) else _text(item, at("variables", key))
        variables[key] = check_variable(key, text, at("variables", key))
    if not isinstance(table.get("portable", False), bool):
        raise InputError("`portable` must be true or false", where=at("portable"))
    chosen = (many("targets", target) if "targets" in table else tuple(targets)) or (DEFAULT_TARGET,)
    packages = tuple(extra.bound for extra in (*pip, *conda) if extra.specifier)
    return EnvironmentSpec(
        name,
        Constraints(
            one("tensorflow", parse_specifier, ""), one("python", parse_python), one("source", parse_source), packages
        ),
        pip,
        conda,
        many("channels", check_channel),
        variables,
        {key: targets.get(key, Machine(os="linux")) for key in chosen},
        table.get("portable", False),
        "targets" in table or bool(targets),
    )
