"""The files under locks/NAME/: reading them, and replacing them all at once."""

import os
import shutil
from pathlib import Path

from envbuilder.locking import content
from envbuilder.model.errors import FileChangedError, InTheWayError
from envbuilder.project.lock_paths import ENVIRONMENT_NAME, LOCK_NAME
from envbuilder.system import files, generated
from envbuilder.system.textio import read_project_file

Texts = dict[str, str]  # by path within locks/NAME/


def read_texts(folder: Path) -> Texts:
    """Read every conda-lock.yml and environment.yml in the folder and in its groups' folders."""
    _recover(folder)
    paths = []
    for name in (LOCK_NAME, ENVIRONMENT_NAME):
        paths += [folder / name, *folder.glob(f"*/{name}")]
    return {path.relative_to(folder).as_posix(): read_project_file(path) for path in sorted(paths) if path.is_file()}


def are_same_locks(first: Texts, second: Texts) -> bool:
    """Return whether two sets have the same files with the same content, however they are laid out."""
    if first.keys() != second.keys():
        return False
    return all(content.have_same_content(first[name], second[name]) for name in first)


def require_replaceable(texts: Texts, folder: Path) -> None:
    """Raise if new locks would replace something that envbuilder did not write."""
    if folder.exists() and not folder.is_dir():
        raise InTheWayError(f"{folder} is in the way: it is not a folder", hint="move it, or choose another name")
    for name, text in texts.items():
        if not generated.is_generated(text):
            hint = "move it away or choose another name; `envbuilder init --from FILE` imports an environment.yml"
            raise InTheWayError(f"{folder / name} was not written by envbuilder, so it is not replaced", hint=hint)


def write_texts(folder: Path, texts: Texts, as_read: Texts) -> list[Path]:
    """Replace the set in one step, keeping the user's other files. Return the copies made of edited files.

    It refuses if the files are no longer `as_read`, as after a `git pull` during a long build.
    """
    folder = folder.resolve()
    on_disk = read_texts(folder)
    require_replaceable(on_disk, folder)
    _remove_leftovers(folder)
    if texts in (on_disk, as_read):
        return []
    if not are_same_locks(on_disk, as_read):
        problem = "changed while this command ran, so the new locks were not written"
        raise FileChangedError(problem, where=str(folder), hint="run the command again")

    staged = _staged_folder(folder)
    try:
        if folder.exists():
            shutil.copytree(folder, staged, symlinks=True)
        copies = _take_out(on_disk, staged)
        for name, text in texts.items():
            files.write_atomically(staged / name, text)
        _swap_in(staged, folder)
    finally:
        _recover(folder)
        _remove_leftovers(folder)
    return [folder / name for name in copies]


def _take_out(texts: Texts, folder: Path) -> list[str]:
    """Delete a set's files. Those with the user's edits or comments are renamed; return their new names."""
    copies = []
    for name, text in texts.items():
        path = folder / name
        if content.is_edited(text) or content.has_users_comments(text):
            copy = _free_name_for_copy(name, folder)
            os.rename(path, folder / copy)
            copies.append(copy)
        path.unlink(missing_ok=True)
        if path.parent != folder and not any(path.parent.iterdir()):
            path.parent.rmdir()
    return copies


def _free_name_for_copy(name: str, folder: Path) -> str:
    """Return the first of NAME.edited, NAME.edited1 and so on that the folder does not have."""
    copy = f"{name}.edited"
    number = 0
    while (folder / copy).exists():
        number += 1
        copy = f"{name}.edited{number}"
    return copy


def _swap_in(staged: Path, folder: Path) -> None:
    """Put `staged` in the place of `folder`: in one step where the system can, or else in two."""
    if folder.exists():
        if files.exchange(staged, folder):
            return
        os.rename(folder, _replaced_folder(folder))
    os.rename(staged, folder)


def _recover(folder: Path) -> None:
    """Bring back the old set, if a kill between the two renames of `_swap_in` left only that."""
    if not folder.exists() and _replaced_folder(folder).is_dir():
        os.rename(_replaced_folder(folder), folder)


def _remove_leftovers(folder: Path) -> None:
    files.remove_tree(_staged_folder(folder))
    files.remove_tree(_replaced_folder(folder))


def _staged_folder(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.new")


def _replaced_folder(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old")
