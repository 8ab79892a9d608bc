"""A lock in the forms that stock tools take, with every address filled in."""

from __future__ import annotations

import tempfile
from pathlib import Path

from envbuilder.locking import addresses, content
from envbuilder.locking.lockfile import Lock, LockedPackage, write_lock
from envbuilder.model.redact import direct_url, public_url
from envbuilder.project.lock_paths import LOCK_NAME
from envbuilder.registry.settings import Settings
from envbuilder.system import generated
from envbuilder.system.templates import render

EXPLICIT_NAME = "explicit.txt"


def plain_files(lock: Lock, settings: Settings, to_root: str) -> dict[str, str]:
    """Bodies of conda-lock.yml, conda's explicit list and a hashed requirements.txt. None holds a credential."""
    from conda_lock.lockfile import parse_conda_lock_file

    urls = addresses.reachable(lock.packages, lock, settings)

    def exported_url(package: LockedPackage) -> str:
        if package.manager == "pip" and package.name in lock.direct:
            return direct_url(package.url)
        url = urls[package]
        return public_url(url, is_conda=package.manager == "conda" or addresses.has_index_token(url, settings))

    packages = [package._replace(url=exported_url(package)) for package in lock.packages]
    channels = list(dict.fromkeys(p.url.rsplit("/", 2)[0] for p in packages if p.manager == "conda"))
    facts = {"stack": {**lock.stack.pins(), "source": lock.stack.source}, "variables": lock.variables}
    unified = write_lock(
        packages, lock.platform, channels, lock.inputs or content.content_checksum(lock.text) or "", facts
    )
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, LOCK_NAME).write_text(unified, encoding="utf-8")
        # conda links an explicit list in the order given; conda-lock's parser sorts by dependency.
        ordered = [p for p in parse_conda_lock_file(Path(scratch, LOCK_NAME)).package if p.manager == "conda"]
    pip = [package for package in packages if package.manager == "pip"]
    bodies = {
        LOCK_NAME: generated.body_of(unified),
        EXPLICIT_NAME: render(EXPLICIT_NAME, platform=lock.platform, packages=ordered),
        "requirements.txt": render("requirements.txt", packages=[package for package in pip if not package.is_git]),
    }
    unhashed = [f"{package.name} @ {package.url}" for package in pip if package.is_git]
    unhashed += ["-e " * local.editable + f"{to_root}/{local.path}" for local in lock.local]
    if unhashed:
        bodies["requirements-unhashed.txt"] = render("requirements-unhashed.txt", lines=unhashed)
    return bodies
