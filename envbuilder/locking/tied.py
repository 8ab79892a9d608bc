"""Packages that are tied to a named index: how a lock stores them, and where this user finds them again."""

import os
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote, urlsplit

from envbuilder.locking.packages import LockedPackage, managed_by
from envbuilder.model.errors import InputError, NotCachedError, PackageGoneError
from envbuilder.model.indexes import NamedIndexes, index_of
from envbuilder.model.redact import Address, public_url
from envbuilder.registry.download import Artifact, size_of
from envbuilder.registry.logins import with_logins
from envbuilder.registry.named_indexes import address_of, reaching_named, tied_links
from envbuilder.registry.places import index_variable, is_local
from envbuilder.registry.settings import Settings


def indexes_used(named: NamedIndexes, packages: Sequence[LockedPackage], direct: Sequence[str]) -> NamedIndexes:
    """Return the ties that hold for a solution. One that comes from conda or from its own address has none."""
    return named.of_packages({package.name for package in managed_by("pip", packages)}.difference(direct))


def refuse_namesakes(solved: Sequence[LockedPackage], settings: Settings) -> None:
    """Raise if uv took a tied package from the user's find-links, which it cannot be kept from looking at."""
    if not settings.find_links or settings.offline:
        return
    for package in solved:
        tie = settings.named.ties.get(package.name)
        if tie and public_url(package.url) not in (public_url(link.url) for link in tied_links(package.name, settings)):
            problem = f"{package.name} is tied to the index {tie}, and your find-links offer {package.filename} too"
            raise InputError(problem, hint="take that place out of find-links in your pip and uv settings")


def as_stored(package: LockedPackage, settings: Settings, portable: bool) -> LockedPackage:
    """Return a tied package with its size, and with a variable for an address that others cannot use as it is."""
    tie = settings.named.ties[package.name]
    [url] = with_logins([package.url], reaching_named(settings))
    size = package.size or size_of(Artifact(package.filename, package.sha256), url, settings)
    has_secret = Address.parse(url).query or Address.parse(address_of(tie, settings)).token
    if portable or is_local(url) or has_secret:
        return package._replace(url=f"{_placeholder(tie)}/{quote(package.filename)}", size=size)
    return package._replace(url=public_url(url), size=size)


def download_address(package: LockedPackage, settings: Settings) -> str:
    """Return where a tied package is. Its index is asked if the lock does not say, or the user has a mirror of it."""
    tie = settings.named.ties[package.name]
    if not package.url.startswith("$") and not os.environ.get(index_variable(index_of(tie))):
        return package.url
    if settings.offline and not is_local(address_of(tie, settings)):
        raise NotCachedError(f"offline, so the index {tie} cannot be asked for {package.filename}")
    for link in tied_links(package.name, settings):
        if link.filename == package.filename:
            return link.url
    hint = "check that index; or choose builds that it has with `envbuilder lock --upgrade`"
    raise PackageGoneError(f"{package.filename} is gone from the index {tie}", hint=hint)


def with_indexes(settings: Settings, named: NamedIndexes) -> Settings:
    """Return the settings with these ties, and with the logins of their indexes."""
    return reaching_named(replace(settings, named=named))


def pip_lines(stored: Sequence[LockedPackage], named: NamedIndexes) -> list[str]:
    """Return the lines by which stock pip finds the tied packages of a lock.

    pip cannot tie a package to an index. Without the file's address, it is given the package's page alone.
    """
    lines = []
    for package in managed_by("pip", sorted(stored)):
        if tie := named.ties.get(package.name):
            name = index_of(tie)
            root = named.addresses[name] + tie.removeprefix(name) if name in named.addresses else _placeholder(tie)
            has_address = bool(urlsplit(package.url).scheme)
            by_page = [f"--find-links {root}/{package.name}/", f"{package.name}=={package.version}"]
            lines += [f"{package.name} @ {package.url}"] if has_address else by_page
    return lines


def _placeholder(tie: str) -> str:
    name = index_of(tie)
    return "${" + index_variable(name) + "}" + tie.removeprefix(name)
