"""The links in a project's folder, such as .venv, by which editors find its environments.

Each leads to a stable path of an environment, and so needs no change after a rebuild. They are a convenience: where
one cannot be made, as in a read-only project, there is none.
"""

import contextlib
import os
import re
import sys
from pathlib import Path

from envbuilder.environment.home import ENVIRONMENTS_FOLDER, without_project_id
from envbuilder.environment.links import LINK_NAME
from envbuilder.environment.store import Environment
from envbuilder.locking.facts import ONLY_GROUP
from envbuilder.project.manifest import DEFAULT_NAME, Manifest
from envbuilder.system import files, git_ignore

# VS Code follows a link only under a few names, among them these two. PyCharm follows any.
USUAL_NAME = ".venv"
_SECOND_NAME = ".conda"
# These show a tool that takes .venv for its own, and would uninstall packages from it or empty it.
_FILES_OF_OTHER_TOOLS = ("uv.lock", "uv.toml", "poetry.lock", "poetry.toml", "pdm.lock", "Pipfile")


def mend(environment: Environment, manifest: Manifest) -> dict[str, Path]:
    """Give each of the environment's current builds a link that git ignores, and return the links by lock group.

    A link keeps its name and its group for as long as it can, since editors' settings hold its path.
    """
    root = manifest.root
    targets = _targets(environment, manifest)
    is_usual_name_claimed = any(os.path.exists(root / name) for name in _FILES_OF_OTHER_TOOLS)
    found: dict[str, Path] = {}
    for link, target in _links_in(root).items():
        group = next((group for group in targets if _is_same_place(target, targets[group])), None)
        if group is not None and not (link.name == USUAL_NAME and is_usual_name_claimed):
            found.setdefault(group, link)
        elif _leads_into(target, environment) or _is_left_over(link, target, environment.name):
            with contextlib.suppress(OSError):
                link.unlink()

    # Of several stacks, none is right for every machine, so none is offered as the project's own.
    is_projects_own = len(targets) == 1 and _is_default(environment.name, manifest)
    for group in [group for group in targets if group not in found]:
        names = _known_names(root, is_usual_name_claimed) if is_projects_own else []
        names.append(f"{USUAL_NAME}-{environment.name}" + ("" if group == ONLY_GROUP else f"-{group}"))
        if free := next((root / name for name in names if not os.path.lexists(root / name)), None):
            with contextlib.suppress(OSError):
                _make_link(free, targets[group])
                found[group] = free
    for link in found.values():
        with contextlib.suppress(OSError):
            git_ignore.exclude_locally(link)
    return found


def remove(environment: Environment) -> None:
    """Delete the links to this very environment, and no others."""
    for link, target in _links_in(environment.project).items():
        if _leads_into(target, environment):
            with contextlib.suppress(OSError):
                link.unlink()


def make_way(environment: Environment, prefix: Path) -> None:
    """Delete the environment's link at `prefix`, if it has one there, so that --prefix can have that path."""
    for link, target in _links_in(environment.project).items():
        if _is_same_place(link, prefix.absolute()) and _leads_into(target, environment):
            link.unlink()


def _targets(environment: Environment, manifest: Manifest) -> dict[str, Path]:
    """Return the stable path of each group that is to have a link. One that --prefix put in the project needs none."""
    if environment.name not in manifest.environments:  # it came from a bundle or a lock file
        return {}
    paths = {group: environment.link(group) for group in environment.state.current}
    return {
        group: path for group, path in paths.items() if path.is_dir() and not files.is_same(path.parent, manifest.root)
    }


def _is_default(name: str, manifest: Manifest) -> bool:
    return name == DEFAULT_NAME or len(manifest.environments) == 1


def _known_names(root: Path, is_usual_name_claimed: bool) -> list[str]:
    """Return the names that editors look for, and that we may use in this project."""
    names = [] if is_usual_name_claimed else [USUAL_NAME]
    is_home = files.is_same(root, Path(os.path.expanduser("~")))  # ~/.conda is where conda keeps its own files
    return names if is_home else [*names, _SECOND_NAME]


def _links_in(root: Path) -> dict[Path, Path]:
    """Return each link that has a name of the kind that we give, and the path that it holds."""
    links = {}
    with contextlib.suppress(OSError):
        for path in [root / USUAL_NAME, root / _SECOND_NAME, *sorted(root.glob(f"{USUAL_NAME}-*"))]:
            if files.is_link(path):
                links[path] = Path(os.readlink(path).removeprefix("\\\\?\\"))  # as a junction's path starts
    return links


def _is_same_place(first: Path, second: Path) -> bool:
    """Return whether two paths name one entry of a folder, which need not exist."""
    return first == second or (first.name == second.name and files.is_same(first.parent, second.parent))


def _leads_into(target: Path, environment: Environment) -> bool:
    """Return whether `target` is a stable path that this environment has, or has had."""
    own = [*environment.state.links, *map(environment.link, environment.state.current)]
    return target.is_absolute() and any(_is_same_place(target, path) for path in own)


def _is_left_over(link: Path, target: Path, name: str) -> bool:
    """Return whether this user's envbuilder made the link before the project or the home was copied or moved."""
    folder = target.parent
    is_in_a_home = folder.parent.name == ENVIRONMENTS_FOLDER and re.fullmatch(f"{LINK_NAME}(-.+)?", target.name)
    is_this_name = folder.name != name and without_project_id(folder.name) == name
    is_this_users = sys.platform == "win32" or link.lstat().st_uid == os.getuid()
    return bool(is_in_a_home and is_this_name and (is_this_users or not os.path.exists(link)))


def _make_link(link: Path, target: Path) -> None:
    if sys.platform == "win32":  # a symbolic link needs a privilege there
        import _winapi

        try:
            _winapi.CreateJunction(str(target), str(link))
        except OSError:
            if not files.is_link(link):
                link.rmdir()  # the empty folder that a failure leaves
            raise
    else:
        link.symlink_to(target)
