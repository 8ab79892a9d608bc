"""Check the manifest's named indexes, and the ties of an environment's packages to them."""

import re
from collections.abc import Mapping

from envbuilder.frameworks.names import framework_of
from envbuilder.model.errors import CredentialError, InputError, did_you_mean
from envbuilder.model.indexes import PYTORCH, NamedIndexes, index_of
from envbuilder.model.redact import holds_credential
from envbuilder.model.specifiers import normalise
from envbuilder.project.locating import Locator
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.registry.places import as_variable, index_variable

_INDEX_NAME = r"[a-z0-9]+(-[a-z0-9]+)*"  # so that no two have the same variables
_ADDRESS = r"https?://(\w[\w.-]*|\[[\da-fA-F:]+\])(:[1-9]\d{0,4})?(/[\w.~%+@:=,/-]*)?"
_FOLDERS = r"(/\w[\w.-]*)*"
_PACKAGE = r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?"


def read_addresses(table: Mapping[str, object], at: Locator) -> dict[str, str]:
    """Return the address of each index in the manifest's `[indexes]`."""
    addresses = {}
    for name, address in table.items():
        if not re.fullmatch(_INDEX_NAME, name):
            hint = "use small letters, digits and dashes"
            raise InputError(f"{name!r} cannot be an index's name", where=at(name), hint=hint)
        if holds_credential(str(address)):
            login = f"UV_INDEX_{as_variable(name)}"
            hint = f"put the login in .netrc, or in {login}_USERNAME and {login}_PASSWORD"
            raise CredentialError(f"the address of the index {name} holds a credential", where=at(name), hint=hint)
        if not isinstance(address, str) or not re.fullmatch(_ADDRESS, address, re.ASCII):
            hint = (
                f'write it like "https://example.org/simple"; a folder of this machine goes in {index_variable(name)}'
            )
            raise InputError(f"{address!r} cannot be an index's address", where=at(name), hint=hint)
        addresses[name] = address.rstrip("/")
    return addresses


def read_ties(table: Mapping[str, object], at: Locator, addresses: Mapping[str, str]) -> NamedIndexes:
    """Return an environment's ties, with the addresses that they need. Its stack may need PyTorch's too."""
    ties = {}
    for key, tie in table.items():
        package = _checked_package(key, at)
        if package in ties:
            raise InputError(f"{package} is tied twice", where=at(key))
        ties[package] = _checked_tie(tie, addresses, at(key))
    used = {PYTORCH, *map(index_of, ties.values())}
    return NamedIndexes(ties, {name: address for name, address in addresses.items() if name in used})


def _checked_package(key: str, at: Locator) -> str:
    if not re.fullmatch(_PACKAGE, key, re.ASCII):
        raise InputError(f"{key!r} cannot be a package's name", where=at(key), hint="leave out versions and extras")
    package = normalise(key)
    if framework_of(package) or is_stack_package(package):
        hint = "a mirror of PyPI belongs in your pip or uv settings"
        if framework_of(package) == "torch":
            hint = f'torch = "2.14+cu126" takes PyTorch\'s index, and `{PYTORCH}` in [indexes] names a mirror of it'
        raise InputError(f"{package} is part of the stack, whose builds envbuilder chooses", where=at(key), hint=hint)
    return package


def _checked_tie(tie: object, addresses: Mapping[str, str], where: str) -> str:
    if not isinstance(tie, str) or not re.fullmatch(rf"[\w.-]+{_FOLDERS}", tie, re.ASCII):
        hint = "give the name of an index, and its address under [indexes]"
        raise InputError(f"{tie!r} cannot name an index", where=where, hint=hint)
    name, known = index_of(tie), [*addresses, PYTORCH]
    if name not in known:
        hint = did_you_mean(name, known, f'add {name} = "https://..." under [indexes]')
        raise InputError(f"no index {name!r}", where=where, hint=hint)
    if tie == PYTORCH:
        hint = f'write "{PYTORCH}/cu126" or "{PYTORCH}/cpu"'
        raise InputError("PyTorch's index has a folder for each variant", where=where, hint=hint)
    return tie
