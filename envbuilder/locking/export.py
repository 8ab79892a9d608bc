"""A lock in the forms that stock tools take, with every address filled in."""

from pathlib import Path

from envbuilder.locking import addresses, content
from envbuilder.locking.facts import LockFacts
from envbuilder.locking.lockfile import Lock, render_lock
from envbuilder.locking.packages import LockedPackage, channel_of, managed_by
from envbuilder.model.kinds import Platform
from envbuilder.model.redact import direct_url, public_url
from envbuilder.project.lock_paths import LOCK_NAME
from envbuilder.registry.settings import Settings
from envbuilder.system import generated
from envbuilder.system.templates import render

EXPLICIT_NAME = "explicit.txt"
_HASHED_NAME = "requirements.txt"
_UNHASHED_NAME = "requirements-unhashed.txt"


def plain_files(lock: Lock, settings: Settings, to_root: str) -> dict[str, str]:
    """Return the bodies of conda-lock.yml, conda's explicit list and pip's requirements. None holds a credential.

    `to_root` leads from the folder that they will lie in to the project's.
    """
    packages = _with_public_addresses(lock, settings)
    channels = list(dict.fromkeys(channel_of(package.url) for package in managed_by("conda", packages)))
    inputs = lock.facts.inputs or content.content_checksum(lock.text) or ""
    facts = LockFacts(inputs=inputs, stack=lock.stack, variables=lock.variables)
    lock_text = render_lock(packages, lock.platform, channels, facts)

    pip = managed_by("pip", packages)
    bodies = {
        LOCK_NAME: generated.body_of(lock_text),
        EXPLICIT_NAME: _explicit_list(lock_text, lock.platform),
        _HASHED_NAME: render(_HASHED_NAME, packages=[package for package in pip if not package.is_git]),
    }
    unhashed = [f"{package.name} @ {package.url}" for package in pip if package.is_git]
    unhashed += [local.requirement_at(f"{to_root}/{local.path}") for local in lock.facts.local]
    if unhashed:
        bodies[_UNHASHED_NAME] = render(_UNHASHED_NAME, lines=unhashed)
    return bodies


def _with_public_addresses(lock: Lock, settings: Settings) -> list[LockedPackage]:
    """Return the lock's packages at the addresses that this user would download them from, less any credential."""
    urls = addresses.download_addresses(lock.packages, lock, settings)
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
