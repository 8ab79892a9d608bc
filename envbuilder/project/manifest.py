"""Find and read the manifest: envbuilder.toml, or [tool.envbuilder] in pyproject.toml."""

from __future__ import annotations

import datetime
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, TypeVar

from envbuilder.machine import described
from envbuilder.machine.model import Machine
from envbuilder.model.dates import parse_date
from envbuilder.model.documents import Json
from envbuilder.model.errors import (
    AmbiguousEnvironmentError,
    CredentialError,
    InputError,
    NewerFormatError,
    UnknownDependencyGroupError,
    UnknownEnvironmentError,
    did_you_mean,
)
from envbuilder.model.indexes import NamedIndexes
from envbuilder.model.kinds import Framework, nearest_with_gpus
from envbuilder.model.redact import holds_credential
from envbuilder.model.requirements import UserRequirement, parse_conda, parse_pip
from envbuilder.model.specifiers import normalise, pinned_version
from envbuilder.project import following, indexes
from envbuilder.project.locating import Locator, parse_located
from envbuilder.project.stack_packages import refuse_stack_package
from envbuilder.project.userfile import UserFile
from envbuilder.selection.constraints import Constraints, in_order, parse_python_or_range, parse_source
from envbuilder.selection.wishes import Wish, parse_framework, parse_wish
from envbuilder.system.textio import locate, parse_toml, read_project_file

FIRST_FORMAT = 1
# A manifest is given this format only when it uses one of its keys, a range for `python`, or a target's traits.
LATEST_FORMAT = 2
DEPENDENCY_GROUPS_KEY = "dependency-groups"
KEYS_OF_LATEST_FORMAT = ("as_of", "prefer", "follow", DEPENDENCY_GROUPS_KEY, "index", "frameworks", "torch", "jax")
FILE_NAME = "envbuilder.toml"
PYPROJECT_NAME = "pyproject.toml"
DEFAULT_NAME = "tf-gpu"
# The target that stands for "any GPU from Pascal to Hopper", unless the manifest defines its own.
DEFAULT_TARGET = "default"
MAIN_GROUP = "main"  # conda-lock's name for what is in no dependency group
CONDA_MARK = "conda:"  # marks a package that is to come from conda

_TOP_KEYS = ("version", "environments", "targets", "indexes")
_FIRST_KEYS = ("tensorflow", "python", "source", "pip", "conda", "channels", "variables", "targets", "portable")
_ENVIRONMENT_KEYS = (*_FIRST_KEYS, *KEYS_OF_LATEST_FORMAT)
_PYPROJECT_HEADER = r"(?m)^[ \t]*\[tool\.envbuilder\b"
_NAME = r"[A-Za-z0-9]([\w.-]{0,62}\w)?"
_WINDOWS_DEVICE = r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?"  # no folder can have such a name there
_VARIABLE_NAME = r"[A-Za-z_]\w*"
_CHANNEL = r"(https?://)?\w[\w./:%-]*"

T = TypeVar("T")


class Asked(NamedTuple):
    """The packages that are asked for in one dependency group, or outside all."""

    pip: tuple[UserRequirement, ...] = ()
    conda: tuple[UserRequirement, ...] = ()

    @classmethod
    def parse(cls, text: str, where: str = "") -> Asked:
        """Parse one package, which is pip's unless it is marked as conda's."""
        if text.startswith(CONDA_MARK):
            return cls(conda=(_read_conda_requirement(text.removeprefix(CONDA_MARK), where),))
        return cls(pip=(_read_pip_requirement(text, where),))

    @classmethod
    def joined(cls, *parts: Asked) -> Asked:
        """Return all that the parts ask for, in their order and without repeats."""
        pip = dict.fromkeys(each for part in parts for each in part.pip)
        conda = dict.fromkeys(each for part in parts for each in part.conda)
        return cls(tuple(pip), tuple(conda))

    @property
    def requirements(self) -> tuple[UserRequirement, ...]:
        return self.pip + self.conda


class EnvironmentSpec(NamedTuple):
    """One environment as the manifest describes it."""

    name: str
    constraints: Constraints
    # These two have the packages of all dependency groups too, since they are solved together.
    pip: tuple[UserRequirement, ...]
    conda: tuple[UserRequirement, ...]
    channels: tuple[str, ...]
    variables: dict[str, str]
    targets: dict[str, Machine]
    portable: bool
    has_targets: bool  # False while it only falls back on the default range
    preferred: tuple[UserRequirement, ...] = ()  # exact versions on PyPI, taken where they fit; they install nothing
    follows: str = ""  # the pyproject.toml whose dependencies are among `pip`, relative to the project
    # The same packages by dependency group, with MAIN_GROUP for those of none. Each is in one of these or in both.
    own: Mapping[str, Asked] = {}  # from the manifest
    followed: Mapping[str, Asked] = {}  # from the followed file
    indexes: NamedIndexes = NamedIndexes()

    @property
    def asked(self) -> dict[str, Asked]:
        """The packages of MAIN_GROUP, and then those of each dependency group."""
        names = dict.fromkeys([MAIN_GROUP, *self.followed, *self.own])
        return {name: Asked.joined(self.followed.get(name, Asked()), self.own.get(name, Asked())) for name in names}

    @property
    def dependency_groups(self) -> list[str]:
        return [name for name in self.asked if name != MAIN_GROUP]


class Manifest(NamedTuple):
    """A project's environments and targets, with the text that says so."""

    file: UserFile  # as it was read
    text: str  # with any edits since; empty while there is no file
    environments: dict[str, EnvironmentSpec]
    targets: dict[str, Machine]

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def root(self) -> Path:
        """The project's folder."""
        return self.path.parent

    @property
    def has_edits(self) -> bool:
        return self.text != self.file.text

    def with_text(self, text: str) -> Manifest:
        """Return this manifest as it would be with other text. Nothing is written."""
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
        """Write the edits, and return whether there were any."""
        if self.has_edits:
            self.file.save_text(self.text)
        return self.has_edits

    def default_name(self) -> str:
        """Return the environment that a command means when it names none."""
        if len(self.environments) == 1:
            return next(iter(self.environments))
        if self.environments and DEFAULT_NAME not in self.environments:
            hint = f"name one: {', '.join(self.environments)}"
            raise AmbiguousEnvironmentError("the project has several environments", hint=hint)
        return DEFAULT_NAME

    def name_or_default(self, name: str | None) -> str:
        """Return the environment that a command means: the one that it names, checked, or else the default."""
        return self.default_name() if name is None else check_name(name)

    def spec(self, name: str) -> EnvironmentSpec:
        """Return the environment of that name, or raise."""
        if name not in self.environments:
            hint = did_you_mean(name, self.environments, f"make it with `envbuilder create {name}`")
            raise UnknownEnvironmentError(
                f"no environment {name!r} is defined", where=str(self.path) if self.text else "", hint=hint
            )
        return self.environments[name]


def check_name(name: str, where: str = "") -> str:
    """Return `name` if it can be a folder and a make target on every system, or raise."""
    if re.fullmatch(_WINDOWS_DEVICE, name) or not re.fullmatch(_NAME, name, re.ASCII):
        hint = "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"
        raise InputError(f"{name!r} cannot be a name", where=where, hint=hint)
    return name


def check_dependency_group(name: str, where: str = "") -> str:
    """Return a dependency group's name in its one spelling, or raise if it cannot be one."""
    if normalise(check_name(name, where)) == MAIN_GROUP:
        hint = "that is what the locks call the packages outside all groups"
        raise InputError(f"a dependency group cannot be called {name!r}", where=where, hint=hint)
    return normalise(name)


def require_dependency_group(name: str, known: Sequence[str], environment: str) -> None:
    """Raise if `name` is not among an environment's dependency groups."""
    if name not in known:
        otherwise = f"its groups are {', '.join(known)}" if known else "`envbuilder add --group NAME PKG` makes one"
        problem = f"{environment} has no dependency group {name!r}"
        raise UnknownDependencyGroupError(problem, hint=did_you_mean(name, known, otherwise))


def check_variable(name: str, value: str, where: str = "") -> str:
    """Return `value` if a process can have this variable, or raise."""
    if not re.fullmatch(_VARIABLE_NAME, name, re.ASCII) or "\0" in value:
        raise InputError(f"{name!r} cannot be an environment variable", where=where, hint="use letters, digits and _")
    return value


def check_channel(channel: str, where: str = "") -> str:
    """Return `channel` if it is a name or an address that can be committed, or raise."""
    hint = "give a name such as conda-forge; passwords, tokens and local folders belong in .condarc"
    if holds_credential(channel, is_conda=True):
        raise CredentialError(f"the channel {channel!r} holds a credential", where=where, hint=hint)
    if not re.fullmatch(_CHANNEL, channel, re.ASCII):
        raise InputError(f"{channel!r} cannot be a channel", where=where, hint=hint)
    return channel


def find_manifest(start: Path | None = None, climb: bool = True) -> Manifest:
    """Read the nearest project's manifest, or return an empty one for `start`.

    The search stays within a git repository.
    """
    start = (start or Path.cwd()).resolve()
    folders = [start, *start.parents] if climb else [start]
    for folder in folders:
        if file := _manifest_file_in(folder):
            return parse_manifest(file.text, file)
        if (folder / ".git").exists():
            break
    return Manifest(UserFile(start / FILE_NAME), text="", environments={}, targets={})


def _manifest_file_in(folder: Path) -> UserFile | None:
    if (folder / FILE_NAME).is_file():
        return UserFile.read(folder / FILE_NAME)
    if (folder / PYPROJECT_NAME).is_file():
        file = UserFile.read(folder / PYPROJECT_NAME)
        if re.search(_PYPROJECT_HEADER, file.text):
            return file
    return None


def parse_manifest(text: str, file: UserFile) -> Manifest:
    """Check `text`, which is the file's own or an edited form of it, and return the manifest that it describes."""
    at = functools.partial(locate, text, str(file.path))
    document = parse_toml(text, str(file.path))
    if file.path.name == PYPROJECT_NAME:
        document = document.get("tool", {}).get("envbuilder", {})
    # Before the keys are checked, since a newer format may have others.
    stated_format = document.get("version", FIRST_FORMAT) if isinstance(document, dict) else FIRST_FORMAT
    if str(stated_format) not in (str(FIRST_FORMAT), str(LATEST_FORMAT)):
        raise NewerFormatError("manifest", stated_format, LATEST_FORMAT, where=at("version"))

    top = _Table(document, at, _TOP_KEYS)
    targets = _read_targets(top.table("targets"))
    section = top.table("environments")
    environments = {}
    for name in section.values:
        check_name(name, section.at(name))
        table = section.table(name, _ENVIRONMENT_KEYS)
        spec = _read_environment(name, table, targets)._replace(indexes=_read_indexes(top, table))
        environments[name] = _with_followed(spec, file, text, table.at("follow")) if spec.follows else spec
    return Manifest(file, text, environments, targets)


def _with_followed(spec: EnvironmentSpec, file: UserFile, text: str, where: str) -> EnvironmentSpec:
    """Add what the followed file asks for. The manifest's own `tensorflow` and `python` replace that file's."""
    root = file.path.parent
    path = root / spec.follows
    if not path.is_file():
        raise InputError(f"{spec.follows} does not exist", where=where, hint="restore it, or delete `follow`")
    platform = nearest_with_gpus(next(iter(spec.targets.values())).platform)
    followed = following.read_followed(path, text if path == file.path else read_project_file(path), root, platform)
    asked = {name: Asked(tuple(lines)) for name, lines in followed.dependency_groups.items()}
    asked[MAIN_GROUP] = Asked.joined(Asked(tuple(followed.pip)), asked.get(MAIN_GROUP, Asked()))
    spec = spec._replace(followed=asked)
    pip = Asked.joined(*spec.asked.values()).pip
    constraints = spec.constraints.over(followed.constraints)
    return spec._replace(pip=pip, constraints=constraints.with_packages(pip, spec.conda))


class _Table:
    """A table of the manifest that can say on which line each of its values stands.

    With `known_keys`, letter case does not matter and any other key is an error.
    """

    def __init__(self, values: object, at: Locator, known_keys: Sequence[str] = ()) -> None:
        if not isinstance(values, dict):
            raise InputError("expected a table", where=at())
        self.at = at
        self.values: Json = _with_checked_keys(values, known_keys, at) if known_keys else values

    def table(self, key: str, known_keys: Sequence[str] = ()) -> _Table:
        """Return the table under `key`, which is empty if the key is missing."""
        return _Table(self.values.get(key, {}), functools.partial(self.at, key), known_keys)

    def one(self, key: str, parse: Callable[[str, str], T]) -> T | None:
        """Return `parse(text, where)` of the key's value; None if the key is missing."""
        if key not in self.values:
            return None
        where = self.at(key)
        return parse(_as_text(self.values[key], where), where)

    def many(self, key: str, parse: Callable[[str, str], T]) -> tuple[T, ...]:
        """Return `parse(text, where)` of each item in the key's list. A single value is a list of one."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        where = self.at(key) if items else ""
        return tuple(parse_located(parse, _as_text(item, where), self.at, key) for item in items)


def _with_checked_keys(values: Json, known_keys: Sequence[str], at: Locator) -> Json:
    """Return the values under their keys in lower case."""
    checked = {}
    for key, value in values.items():
        if key.lower() not in known_keys:
            hint = did_you_mean(key.lower(), known_keys, f"the keys here are {', '.join(known_keys)}")
            raise InputError(f"unknown key {key!r}", where=at(key), hint=hint)
        if key.lower() in checked:
            raise InputError(f"{key!r} is given twice", where=at(key))
        checked[key.lower()] = value
    return checked


def _as_text(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | datetime.date):
        raise InputError("expected text", where=where, hint="put the value in quotes")
    return str(value)


def _read_targets(section: _Table) -> dict[str, Machine]:
    targets = {}
    for name in section.values:
        table = section.table(name, described.TARGET_KEYS)
        machine = described.from_table(table.values, table.at)
        targets[check_name(name, table.at())] = machine
    return targets


def _read_environment(name: str, table: _Table, project_targets: dict[str, Machine]) -> EnvironmentSpec:
    pip = table.many("pip", _read_pip_requirement)
    conda = table.many("conda", _read_conda_requirement)
    own = {MAIN_GROUP: Asked(pip, conda)}
    if dependency_groups := _read_dependency_groups(table.table(DEPENDENCY_GROUPS_KEY)):
        own |= dependency_groups
        pip, conda = Asked.joined(*own.values())
    variables = _read_variables(table.table("variables"))
    portable = table.values.get("portable", False)
    if not isinstance(portable, bool):
        raise InputError("`portable` must be true or false", where=table.at("portable"))
    targets = _chosen_targets(table, project_targets)
    of_python = table.one("python", parse_python_or_range) or Constraints()
    constraints = of_python._replace(
        releases=_read_wish(table, "tensorflow").releases,
        torch=_read_wish(table, "torch"),
        jax=_read_wish(table, "jax"),
        frameworks=in_order(table.many("frameworks", parse_framework)),
        as_of=table.one("as_of", parse_date) or "",
        source=table.one("source", parse_source),
    )
    return EnvironmentSpec(
        name=name,
        constraints=constraints.with_packages(pip, conda),
        pip=pip,
        conda=conda,
        channels=table.many("channels", check_channel),
        variables=variables,
        targets=targets,
        portable=portable,
        has_targets="targets" in table.values or bool(project_targets),
        preferred=table.many("prefer", _read_preference),
        follows=table.one("follow", _read_followed_name) or "",
        own=own,
    )


def _read_indexes(top: _Table, environment: _Table) -> NamedIndexes:
    declared, ties = top.table("indexes"), environment.table("index")
    if not declared.values and not ties.values:  # most manifests have none, and need not load what checks them
        return NamedIndexes()
    return indexes.read_ties(ties.values, ties.at, indexes.read_addresses(declared.values, declared.at))


def _read_wish(table: _Table, framework: Framework) -> Wish:
    return table.one(framework, functools.partial(parse_wish, framework)) or Wish()


def _read_dependency_groups(table: _Table) -> dict[str, Asked]:
    groups = {}
    for key in table.values:
        name = check_dependency_group(key, table.at(key))
        if name in groups:
            raise InputError(f"the dependency group {name!r} is given twice", where=table.at(key))
        groups[name] = Asked.joined(*table.many(key, Asked.parse))
    return groups


def _read_followed_name(text: str, where: str) -> str:
    path = PureWindowsPath(text)  # which takes either slash
    if path.name != PYPROJECT_NAME or path.anchor:
        hint = f'give a {PYPROJECT_NAME} relative to the project: follow = "{PYPROJECT_NAME}"'
        raise InputError(f"{text!r} cannot be followed", where=where, hint=hint)
    return path.as_posix()


def _read_preference(text: str, where: str) -> UserRequirement:
    requirement = _read_pip_requirement(text, where)
    if not pinned_version(requirement.specifier):
        raise InputError(f"{text!r} names no one version", where=where, hint="write it like pandas==2.2.3")
    return requirement


def _read_pip_requirement(text: str, where: str) -> UserRequirement:
    return refuse_stack_package(parse_pip(text, where), where)


def _read_conda_requirement(text: str, where: str) -> UserRequirement:
    return refuse_stack_package(parse_conda(text, where), where)


def _read_variables(table: _Table) -> dict[str, str]:
    variables = {}
    for name, value in table.values.items():
        where = table.at(name)
        text = str(value).lower() if isinstance(value, bool) else _as_text(value, where)
        variables[name] = check_variable(name, text, where)
    return variables


def _chosen_targets(environment: _Table, project_targets: dict[str, Machine]) -> dict[str, Machine]:
    """Return the targets that an environment lists, or else all the project's. With none, it has the default."""

    def check_target(name: str, where: str) -> str:
        if name not in project_targets and name != DEFAULT_TARGET:
            hint = did_you_mean(name, project_targets, f"add [targets.{name}]")
            raise InputError(f"no target {name!r}", where=where, hint=hint)
        return name

    names = environment.many("targets", check_target) if "targets" in environment.values else tuple(project_targets)
    if not names:
        names = (DEFAULT_TARGET,)
    return {name: project_targets.get(name, Machine(os="linux")) for name in names}
