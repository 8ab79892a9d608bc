"""`export` and `bundle`: an environment's locks for stock tools, and for machines with no network."""

from __future__ import annotations

import os
from pathlib import Path

from envbuilder.environment import activation, bundle, downloads, installer, mutex
from envbuilder.locking import export as plain
from envbuilder.model.errors import CredentialError, InTheWayError, PathTakenError, UnsupportedError
from envbuilder.model.redact import holds_credential
from envbuilder.project import scaffold
from envbuilder.project.manifest import find_manifest
from envbuilder.registry.settings import load_settings
from envbuilder.system.progress import Progress
from envbuilder.system.storage import storage_errors
from envbuilder.system.templates import render
from envbuilder.workflows.building import read_installable


def export(name: str | None, output: Path | None, progress: Progress) -> list[Path]:
    manifest = find_manifest()
    found = read_installable(manifest, name)
    folder = (output or manifest.root / "export" / found.name).absolute()
    if folder.resolve() == found.folder.resolve():
        raise PathTakenError("the export would replace the locks themselves", hint="choose another --output")
    with storage_errors(), mutex.using_cache(progress):
        bodies = {folder / "job.sbatch": render("job.sbatch", name=found.name)}
        for group, lock in found.locks.items():
            to_root = Path(os.path.relpath(manifest.root, folder / group)).as_posix()
            texts = plain.plain_files(lock, load_settings(manifest.root), to_root)
            if lock.platform == "linux-64":
                texts["Dockerfile"] = render("Dockerfile", stack=lock.stack)
                texts["link-cuda.sh"] = activation.stock_script(lock.variables)
            bodies |= {folder / group / file: text for file, text in texts.items()}
        if theirs := [path for path in bodies if scaffold.is_users(path)]:
            raise InTheWayError(
                f"{theirs[0]} is yours or was edited, so nothing was written", hint="choose another --output"
            )
        for path, body in bodies.items():
            scaffold.write_generated(path, body)
    return sorted(bodies)


def make_bundle(name: str | None, output: Path | None, offline: bool, progress: Progress) -> Path:
    manifest = find_manifest()
    found = read_installable(manifest, name)
    path = (output or Path(f"{found.name}.envbuilder.zip")).absolute()
    if os.path.lexists(path) and not bundle.is_bundle(path):
        raise PathTakenError(f"{path} exists and is not a bundle", hint="choose another --output")
    packages = [package for lock in found.locks.values() for package in lock.packages]
    if leaking := [package.name for package in packages if holds_credential(package.url, package.manager == "conda")]:
        hint = f"write it anew with `envbuilder lock {found.name} --upgrade`, and have that password or token replaced"
        raise CredentialError(f"the lock's address for {leaking[0]} holds a credential", hint=hint)
    if git := [package.name for package in packages if package.is_git]:
        hint = "build a wheel of it into the project, and add that by its path"
        raise UnsupportedError(f"{git[0]} comes from git, which a bundle cannot hold", hint=hint)
    with storage_errors(), mutex.using_cache(progress):
        progress.step("Downloading")
        for lock in found.locks.values():
            missing = installer.missing_from_cache(lock)
            downloads.check_space(lock.packages, missing, None, progress)
            downloads.Downloads(missing, lock, load_settings(manifest.root, offline), progress).wait(missing)
        progress.step(f"Writing {path.name}")
        bundle.write_bundle(path, found.name, found.texts, packages)
    return path
