"""Ask the user's indexes which releases of some packages they offer.

The answers only guide a choice or date a project. What is locked is always what uv finds.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from envbuilder.model.offers import Built, Offer
from envbuilder.registry import web
from envbuilder.registry.index import Link, links_on
from envbuilder.registry.logins import with_logins
from envbuilder.registry.named_indexes import tied_links
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import index_url
from envbuilder.system.processes import Background, gather

_CONNECTIONS = 8
_ALL_INDEXES_COUNT = "unsafe-best-match"  # pip's way; by uv's own, only the first index that has a package counts
_WHEEL = r"[^-]+-(?P<version>[^-]+)(-\d[^-]*)?-(?P<python>[^-]+)-(?P<abi>[^-]+)-(?P<platform>[^-]+)\.whl"
_SOURCE = r".+?-(?P<version>\d[^-]*(-\w+)?)\.(tar\.gz|zip)"

Listings = dict[str, list[Offer]]  # by package, the newest release first


def list_releases(names: Iterable[str], settings: Settings) -> Listings:
    """Return the releases of each package, by its normalised name; none for one that no index has.

    The answer is empty where no index may be asked. A failed request raises.
    """
    waiting = sorted(set(names))
    if not waiting or settings.offline or settings.no_index:
        return {}
    finding_index = Background(index_url, settings)
    import requests  # noqa: F401 (two threads must not be the first to import it)

    indexes = with_logins([*settings.extra_indexes, finding_index.result()], settings)

    def list_some(share: list[str]) -> Listings:
        with web.reusing_connections():
            return {name: _offers_in(_links_of(name, indexes, settings)) for name in share}

    count = min(_CONNECTIONS, len(waiting))
    parts = gather([Background(list_some, waiting[start::count]) for start in range(count)])
    return {name: offers for part in parts for name, offers in part.items()}


def _links_of(name: str, indexes: Sequence[str], settings: Settings) -> list[Link]:
    if name in settings.named.ties:
        return tied_links(name, settings)
    links: list[Link] = []
    for index in indexes:
        links += links_on(f"{index.rstrip('/')}/{name}/", settings)
        if links and settings.index_strategy != _ALL_INDEXES_COUNT:
            break
    return links


def _offers_in(links: Iterable[Link]) -> list[Offer]:
    """Gather files into releases. A file whose name gives no valid version is passed over, as uv does."""
    from packaging.version import InvalidVersion, Version

    files: dict[str, list[tuple[Link, Built | None]]] = defaultdict(list)
    for link in links:
        filename = link.filename
        if wheel := re.fullmatch(_WHEEL, filename):
            files[wheel["version"]].append((link, Built(wheel["python"], wheel["abi"], wheel["platform"])))
        elif source := re.fullmatch(_SOURCE, filename):
            files[source["version"]].append((link, None))

    by_version: dict[Version, list[tuple[Link, Built | None]]] = defaultdict(list)
    for spelling, of_release in files.items():
        with contextlib.suppress(InvalidVersion):
            by_version[Version(spelling)] += of_release
    return [
        _offer(str(version), by_version[version])._replace(is_prerelease=version.is_prerelease)
        for version in sorted(by_version, reverse=True)
    ]


def _offer(version: str, files: list[tuple[Link, Built | None]]) -> Offer:
    first, _ = files[0]
    return Offer(
        version=version,
        date=min((link.uploaded for link, _ in files if link.uploaded), default=""),
        requires_python=first.requires_python if _is_specifier(first.requires_python) else "",
        built=frozenset(built for _, built in files if built),
        has_source=any(built is None for _, built in files),
        is_yanked=all(link.is_yanked for link, _ in files),
    )


def _is_specifier(text: str) -> bool:
    """Return whether `text` is valid. Old releases have such things as >=3.6.*, which then say nothing."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        return False
    return True
