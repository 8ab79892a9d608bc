"""Where a named index is, with which login, and which files it has of a package that is tied to it."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import urljoin

from envbuilder.model.errors import (
    InputError,
    LoginRefusedError,
    MissingSettingError,
    NetworkError,
    NotInIndexError,
    PackageError,
)
from envbuilder.model.indexes import PYTORCH, index_of
from envbuilder.registry import failures
from envbuilder.registry.index import Link, links_on
from envbuilder.registry.logins import is_refused, with_logins
from envbuilder.registry.places import as_variable, index_variable, registry_url
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv import pytorch_index_url
from envbuilder.registry.uv_config import with_login_of_variables


def address_of(tie: str, settings: Settings) -> str:
    """Return the address for a tie: the user's own, or else the manifest's, or else the one that uv has for PyTorch."""
    name = index_of(tie)
    variable = index_variable(name)
    if given := os.environ.get(variable):
        try:
            root = registry_url(given)
        except ValueError:  # the address is not repeated: what spoils it is most often its password
            raise InputError(f"the address in {variable} is not valid") from None
    else:
        root = settings.named.addresses.get(name) or (pytorch_index_url() if name == PYTORCH else "")
    if not root:
        raise MissingSettingError(f"the address of the index {name} is not known", hint=f"set {variable}")
    return with_login_of_variables(root, name) + tie.removeprefix(name)


def reaching_named(settings: Settings) -> Settings:
    """Return the settings with which requests get the logins of the indexes that packages are tied to."""
    addresses = [address_of(tie, settings) for tie in sorted(set(settings.named.ties.values()))]
    return replace(settings, unsearched_indexes=addresses)


def tied_links(package: str, settings: Settings) -> list[Link]:
    """Return the files of a tied package, each at its whole address. Those on the index's host have its login."""
    tie = settings.named.ties[package]
    [root] = with_logins([f"{address_of(tie, settings)}/"], reaching_named(settings))
    page = f"{root}{package}/"
    try:
        links = links_on(page, settings)
    except LoginRefusedError as error:
        # An index that is kept in a storage bucket, as PyTorch's is, answers 403 for all that it lacks.
        if not is_refused(root, settings):
            return []
        error.add_remark(f"it is the index {tie}; a bucket answers so for a folder that it lacks, too")
        error.hint = _login_hint(tie)
        raise
    except NetworkError as error:
        error.add_remark(f"it is the index {tie}, for which {index_variable(index_of(tie))} can name a mirror")
        raise
    return [link._replace(url=urljoin(page, link.url)) for link in links]


@contextlib.contextmanager
def blaming_indexes(ties: Mapping[str, str]) -> Iterator[None]:
    """Turn a failure to fetch a tied package's file into one that names its index. No other stack would cure it."""
    try:
        yield
    except PackageError as error:
        package = next((package for package in ties if failures.is_about_file_of(package, str(error))), None)
        if package and isinstance(error, LoginRefusedError):
            error.hint = _login_hint(ties[package])
        elif package and failures.is_file_missing(str(error)):
            problem = f"the index {ties[package]} lists a file of {package} that it does not have:\n{error}"
            hint = (
                f"ask for another release of {package}, or name a mirror in {index_variable(index_of(ties[package]))}"
            )
            raise NotInIndexError(problem, hint=hint) from None
        raise


def _login_hint(tie: str) -> str:
    """Name the places of an index's login, in the order in which they count."""
    name = index_of(tie)
    of_uv = f"UV_INDEX_{as_variable(name)}"
    return (
        f"check the login in {of_uv}_USERNAME and {of_uv}_PASSWORD, the address in {index_variable(name)}, "
        "or else .netrc and your pip or uv settings; a token may have expired"
    )
