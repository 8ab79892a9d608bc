"""Make uv take each tied package from its own index alone, and nothing else from there.

uv's own ties, in `tool.uv.sources`, hold only for direct requirements, and would bring in those of local packages too.
So uv never sees a named index. It gets a folder that has copies of the tied packages' pages, and no others.
"""

import html
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from envbuilder.model.errors import NotCachedError, NotInIndexError
from envbuilder.model.redact import Address, public_url
from envbuilder.registry.index import Link
from envbuilder.registry.logins import with_logins
from envbuilder.registry.named_indexes import address_of, reaching_named, tied_links
from envbuilder.registry.places import is_local
from envbuilder.registry.settings import Settings
from envbuilder.system import files
from envbuilder.system.generated import checksum

# With pip's way of searching, uv merges all indexes. So the copies give their files this time, and it is the cut-off
# for tied packages, which no namesake elsewhere meets.
_BEFORE_ANY_UPLOAD = "1971-01-01T00:00:00Z"
# uv would download a wheel that has no hash in every solve. One with this is hashed afterwards, and only once.
UNKNOWN_HASH = "0" * 64


class Tied(NamedTuple):
    """What uv is to be run with."""

    settings: Settings
    options: list[str]


def tie_packages(
    settings: Settings, as_of: str = "", undated: Collection[str] = (), optional: Collection[str] = ()
) -> Tied:
    """Copy the pages of the tied packages, or offline take the last copies, and return how uv is to find them.

    A file that is dated later than `as_of` is left out, unless its package is in `undated`. A package that its index
    lacks raises, unless it is in `optional`.
    """
    ties = settings.named.ties
    if not ties:
        return Tied(settings, [])
    addresses = {package: address_of(tie, settings) for package, tie in sorted(ties.items())}
    days = {package: "" if package in undated else as_of for package in addresses}
    identity = repr([(package, public_url(address), days[package]) for package, address in addresses.items()])
    folder = files.cache() / "uv" / f"tied-{checksum(identity)}"
    for package, address in addresses.items():
        page = folder / package / "index.html"
        if not settings.offline or is_local(address):
            links = tied_links(package, settings)
            if not links and package not in optional:
                problem = f"the index {ties[package]} ({public_url(address)}) has no package {package}"
                raise NotInIndexError(problem, hint="check the package's name and the index's address")
            existing = [link for link in links if not days[package] or link.uploaded <= days[package]]
            files.write_atomically(page, "\n".join(map(_anchor, existing)), is_private=any(map(_has_secret, existing)))
        elif not page.is_file():
            raise NotCachedError(f"offline, and the page of {package} on the index {ties[package]} is not in the cache")

    # Where there is one other index, searching in order is the same, and it is never asked for a private name.
    for_uv = replace(
        settings,
        extra_indexes=[folder.as_uri(), *settings.extra_indexes],
        index_strategy=settings.index_strategy if settings.extra_indexes else None,
        unsearched_indexes=with_logins(dict.fromkeys(addresses.values()), reaching_named(settings)),
    )
    if settings.no_index:  # which is said of the other indexes, and would switch the folder off too
        for_uv = replace(for_uv, no_index=False, index=folder.as_uri(), extra_indexes=[])
    return Tied(for_uv, [f"--exclude-newer-package={package}={_BEFORE_ANY_UPLOAD}" for package in addresses])


def _has_secret(link: Link) -> bool:
    """Return whether a link may hold a credential even without its login: a signature, or a token in its path."""
    address = Address.parse(link.url)
    return bool(address.query or address.token)


def _anchor(link: Link) -> str:
    """Return a link as a page has it, without its login."""
    url = str(Address.parse(link.url)._replace(login=None))
    sha256 = link.sha256 or (UNKNOWN_HASH if link.filename.endswith(".whl") else "")
    attributes = {
        "href": f"{url}#sha256={sha256}" if sha256 else url,
        "data-upload-time": "1970-01-02T00:00:00Z",
        "data-requires-python": link.requires_python,
        "data-core-metadata": "true" if link.has_metadata else "",
        "data-yanked": "withdrawn" if link.is_yanked else "",
    }
    written = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {written}>{html.escape(link.filename)}</a>"
