"""`export`: write an environment's locks for stock conda and pip."""

import os
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment import activation, mutex
from envbuilder.locking.export import plain_files
from envbuilder.locking.lockfile import Lock
from envbuilder.locking.lockset import read_installable
from envbuilder.model.documents import Json
from envbuilder.model.errors import InTheWayError, PathTakenError
from envbuilder.project import scaffold
from envbuilder.project.manifest import Manifest
from envbuilder.registry.configuration import load_settings
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors
from envbuilder.system.templates import render


class ExportResult(NamedTuple):
    files: list[Path]

    def to_json(self) -> Json:
        return {"files": [str(path) for path in self.files], "findings": []}


def export(manifest: Manifest, name: str | None, output: Path | None, progress: Progress) -> ExportResult:
    """Write the files into `output`, or export/NAME. If one would replace a file of the user's, none is written."""
    lock_set = read_installable(manifest, name)
    folder = (output or manifest.root / "export" / lock_set.name).absolute()
    if folder.resolve() == lock_set.folder.resolve():
        raise PathTakenError("the export would replace the locks themselves", hint="choose another --output")
    with storage_errors(), mutex.using_cache(progress):
        bodies = {folder / "job.sbatch": render("job.sbatch", name=lock_set.name)}
        for group, each in lock_set.locks.items():
            bodies |= _files_of_lock(each, manifest.root, folder / group)
        for path in bodies:
            if scaffold.is_users(path):
                problem = f"{path} is yours or was edited, so nothing was written"
                raise InTheWayError(problem, hint="choose another --output")
        for path, body in bodies.items():
            scaffold.write_generated(path, body)
    return ExportResult(sorted(bodies))


def _files_of_lock(lock: Lock, root: Path, folder: Path) -> dict[Path, str]:
    to_root = Path(os.path.relpath(root, folder)).as_posix()
    bodies = plain_files(lock, load_settings(root), to_root)
    if lock.platform == "linux-64":
        bodies["Dockerfile"] = render("Dockerfile", stack=lock.stack)
        bodies["link-cuda.sh"] = activation.stock_script(lock.variables)
    return {folder / name: body for name, body in bodies.items()}
