"""A lock in the forms that stock tools take, with every address filled in."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from envbuilder.locking import addresses, content, tied
from envbuilder.locking.export_pylock import PYLOCK_NAME, render_pylock
from envbuilder.locking.facts import LockFacts
from envbuilder.locking.lockfile import Lock, render_lock
from envbuilder.locking.packages import LocalPackage, LockedPackage, channel_of, managed_by
from envbuilder.model.kinds import Platform
from envbuilder.model.redact import direct_url, public_url
from envbuilder.project.lock_paths import LOCK_NAME
from envbuilder.registry.settings import Settings
from envbuilder.system import generated
from envbuilder.system.templates import render

EXPLICIT_NAME = "explicit.txt"
HASHED_NAME = "requirements.txt"
_UNHASHED_NAME = "requirements-unhashed.txt"


def plain_files(lock: Lock, packages: Sequence[LockedPackage], root: Path, to_root: str) -> dict[str, str]:
    """Return the bodies of conda-lock.yml, conda's explicit list, pip's requirements and pylock.toml.

    `packages` are from `with_public_addresses`. `to_root` leads from the files' folder to the project's, `root`.
    """
    channels = list(dict.fromkeys(channel_of(package.url) for package in managed_by("conda", packages)))
    inputs = lock.facts.inputs or content.content_checksum(lock.text) or ""
    facts = LockFacts(inputs=inputs, stack=lock.stack, variables=lock.variables)
    # The choice of dependency groups has been made, and each stock tool must install all that is left.
    always_installed = [package._replace(dependency_groups=()) for package in packages]
    lock_text = render_lock(always_installed, lock.platform, channels, facts)

    pip = managed_by("pip", packages)
    bodies = {
        LOCK_NAME: generated.body_of(lock_text),
        EXPLICIT_NAME: _explicit_list(lock_text, lock.platform),
        HASHED_NAME: render(HASHED_NAME, packages=[package for package in pip if not package.is_git]),
        PYLOCK_NAME: render_pylock(lock, packages, root, to_root),
    }
    unhashed = [*git_requirements(packages), *(_local_requirement(local, to_root) for local in lock.facts.local)]
    if unhashed:
        bodies[_UNHASHED_NAME] = render(_UNHASHED_NAME, lines=unhashed)
    return bodies


def git_requirements(packages: Sequence[LockedPackage]) -> list[str]:
    """Return the line by which pip installs each package that comes from git, at its commit."""
    return [f"{package.name} @ {package.url}" for package in packages if package.is_git]


def _local_requirement(package: LocalPackage, to_root: str) -> str:
    location = f"{to_root}/{package.path}"
    # pip splits a line that starts with an option as a shell would, and takes any other whole.
    return package.requirement_at(shlex.quote(location) if package.editable else location)


def with_public_addresses(lock: Lock, settings: Settings) -> list[LockedPackage]:
    """Return the lock's packages at the addresses that this user would download them from, less any credential."""
    urls = addresses.download_addresses(lock.packages, lock, settings)
    settings = tied.with_indexes(settings, lock.facts.indexes)  # whose addresses may hold a token too
    packages = []
    for package in lock.packages:
        if package.manager == "pip" and package.name in lock.facts.direct:
            url = direct_url(package.url)
        else:
            may_have_token = package.manager == "conda" or addresses.has_index_token(urls[package], settings)
            url = public_url(urls[package], is_conda=may_have_token)
        packages.append(package._replace(url=url))
    return packages


def _explicit_list(lock_text: str, platform: Platform) -> str:
    """Return conda's explicit list. conda links it in the order given, so conda-lock's parser sorts it first."""
    import tempfile

    from conda_lock.lockfile import parse_conda_lock_file

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, LOCK_NAME)
        path.write_text(lock_text, encoding="utf-8")
        dependencies_first = parse_conda_lock_file(path).package
    conda = [package for package in dependencies_first if package.manager == "conda"]
    return render(EXPLICIT_NAME, platform=platform, packages=conda)
