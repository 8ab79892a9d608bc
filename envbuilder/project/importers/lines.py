"""Make pip's requirements from the parts in which other formats state them."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qs

from envbuilder.model.errors import InputError
from envbuilder.model.requirements import UserRequirement, as_local_path, parse_pip

_SCP_ADDRESS = r"(?P<host>\w+@[\w.-]+):(?P<path>.+)"  # git's short form for ssh
_WILDCARD_AFTER_BOUND = r"([<>]=? *[\d.]*\d)\.?\*"  # such as >=3.6.*, which older tools took


def requirement_line(
    name: str, extras: Sequence[str] = (), specifier: str = "", url: str = "", markers: Sequence[str] = ()
) -> str:
    """Return a requirement in the standard form. It holds where all of `markers` do."""
    line = name + _in_brackets(extras) + (f" @ {url}" if url else specifier)
    conditions = [marker for marker in markers if marker]
    if len(conditions) > 1:
        conditions = [f"({marker})" for marker in conditions]
    separator = " ; " if url else "; "
    return line + separator + " and ".join(conditions) if conditions else line


def path_line(path: str, extras: Sequence[str] = (), editable: bool = False) -> str:
    """Return the requirement for a local package."""
    is_plainly_a_path = path.startswith((".", "/")) or ":" in path
    return ("-e " if editable else "") + (path if is_plainly_a_path else f"./{path}") + _in_brackets(extras)


def _in_brackets(extras: Sequence[str]) -> str:
    return f"[{','.join(extras)}]" if extras else ""


def git_url(repository: str, revision: str = "", subdirectory: str = "") -> str:
    """Return pip's address for a revision of a git repository."""
    repository = repository.removeprefix("git+")
    if short := re.fullmatch(_SCP_ADDRESS, repository):
        repository = f"ssh://{short['host']}/{short['path']}"
    at_revision = f"@{revision}" if revision else ""
    fragment = f"#subdirectory={subdirectory}" if subdirectory else ""
    return f"git+{repository}{at_revision}{fragment}"


def locked_git_url(address: str) -> str:
    """Return pip's address for REPOSITORY?QUERY#COMMIT, which is how uv and pixi lock a repository."""
    address, _, commit = address.partition("#")
    repository, _, query = address.partition("?")
    return git_url(repository, commit, "".join(parse_qs(query).get("subdirectory", [])))


def counted_from_root(requirement: UserRequirement, folder: Path, root: Path) -> UserRequirement:
    """Return the requirement with its path, if it has one, counting from `root` in place of `folder`."""
    if not requirement.path:
        return requirement
    path = as_local_path(folder / requirement.path, root)
    return parse_pip(requirement.text.replace(requirement.path, path, 1))


def parse_python_range(text: str, where: str = "") -> str:
    """Return the specifier in a field such as requires-python."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    text = re.sub(_WILDCARD_AFTER_BOUND, r"\1", text.strip())
    if re.fullmatch(r"\d+(\.\d+)*", text):
        text = f"=={text}.*"
    try:
        return str(SpecifierSet(text))
    except InvalidSpecifier:
        raise InputError(f"{text!r} is not a range of Python versions", where=where) from None
