"""uv's network settings, merged from its files and variables by uv's own rules. A test compares the two."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from envbuilder.model.redact import Address, public_url
from envbuilder.registry.places import as_variable, is_true, registry_url
from envbuilder.registry.settings import PROXY_SCHEMES, Access, Settings
from envbuilder.registry.uv_files import Layer, read_layers


class _Index(NamedTuple):
    url: str
    name: str = ""
    is_default: bool = False  # searched last, in the place of PyPI
    is_explicit: bool = False  # searched only for packages that name it
    is_flat: bool = False  # a plain list of files
    proxy_for: str = ""  # the name or address of the index that it stands for


def read_uv(settings: Settings, project: Path) -> None:
    """Read uv's configuration into `settings`, where it wins over pip's."""
    layers = read_layers(project)
    _read_indexes(layers, settings)
    if strategy := os.environ.get("UV_INDEX_STRATEGY") or _winning_text(layers, "index-strategy"):
        settings.index_strategy = strategy
    settings.find_links += [registry_url(url) for url in os.environ.get("UV_FIND_LINKS", "").split(",") if url]
    settings.find_links += _listed_urls(layers, "find-links")
    settings.no_index |= is_true(_winning_text(layers, "no-index"))
    settings.offline |= is_true(os.environ.get("UV_OFFLINE") or _winning_text(layers, "offline"))
    if provider := os.environ.get("UV_KEYRING_PROVIDER") or _winning_text(layers, "keyring-provider"):
        settings.keyring = provider == "subprocess"
    _read_access(layers, settings.pypi)


def _read_indexes(layers: list[Layer], settings: Settings) -> None:
    indexes = _through_proxies(_indexes_by_priority(layers), layers)
    default = next((index for index in indexes if index.is_default), None)
    searched = [index for index in indexes if not index.is_default and not index.is_explicit]
    if default and not default.is_explicit:
        searched.append(default)

    urls = [_url_with_login(index) for index in searched if not index.is_flat]
    if default:  # even one that is never searched switches PyPI off
        settings.index = urls.pop() if urls else None
        settings.no_index |= settings.index is None
    if searched or default:
        settings.extra_indexes = urls
        settings.index_strategy = None
    settings.find_links += [_url_with_login(index) for index in searched if index.is_flat]


def _read_access(layers: list[Layer], access: Access) -> None:
    access.client_certificate = os.environ.get("SSL_CLIENT_CERT") or access.client_certificate
    for scheme in PROXY_SCHEMES:
        if proxy := _winning_text(layers, f"{scheme}-proxy"):
            access.proxies[scheme] = proxy
    access.trusted_hosts += _words_in_variable("UV_INSECURE_HOST")
    for layer in layers:
        access.trusted_hosts += layer.table.get("allow-insecure-host", ())
        access.no_proxy += layer.table.get("no-proxy", ())


def _winning_text(layers: list[Layer], key: str) -> str:
    """Return the value of `key` in the first layer that has it, as text; empty if none has."""
    for layer in layers:
        if key in layer.table:
            return str(layer.table[key])
    return ""


def _listed_urls(layers: list[Layer], key: str) -> list[str]:
    """Return the addresses that all layers list under `key`."""
    return [registry_url(url, layer.folder) for layer in layers for url in layer.table.get(key, ())]


def _words_in_variable(name: str) -> list[str]:
    return os.environ.get(name, "").split()


def _index_variable(prefix: str, index: _Index, suffix: str) -> str:
    """Return the value of one of an index's own variables, such as UV_INDEX_name_PASSWORD."""
    if not index.name:
        return ""
    return os.environ.get(f"{prefix}_{as_variable(index.name)}_{suffix}", "")


def _declared_indexes(layers: list[Layer], key: str) -> list[_Index]:
    """Return the indexes in the `[[key]]` tables of all layers."""
    return [
        _Index(
            url=registry_url(entry["url"], layer.folder),
            name=str(entry.get("name", "")),
            is_default=is_true(entry.get("default")),
            is_explicit=is_true(entry.get("explicit")),
            is_flat=entry.get("format") == "flat",
            proxy_for=str(entry.get("proxy-for", "")),
        )
        for layer in layers
        for entry in layer.table.get(key, ())
    ]


def _parse_index(word: str, declared: list[_Index], *, is_default: bool = False) -> _Index:
    """Parse an index in a variable: an address, `name=address`, or the name of a declared index."""
    for index in declared:
        if index.name == word:
            return index._replace(is_default=is_default, is_explicit=False)
    if named := re.fullmatch(r"(?P<name>[\w.-]+)=(?P<url>.+)", word):
        return _Index(registry_url(named["url"]), named["name"], is_default)
    return _Index(registry_url(word), is_default=is_default)


def _indexes_by_priority(layers: list[Layer]) -> list[_Index]:
    """Return the indexes of the variables, and then those of the files."""
    declared = _declared_indexes(layers, "index")
    indexes = []
    if word := os.environ.get("UV_DEFAULT_INDEX"):
        indexes.append(_parse_index(word, declared, is_default=True))
    indexes += [_parse_index(word, declared) for word in _words_in_variable("UV_INDEX")]
    indexes += [_Index(registry_url(url)) for url in _words_in_variable("UV_EXTRA_INDEX_URL")]
    if url := os.environ.get("UV_INDEX_URL"):
        indexes.append(_Index(registry_url(url), is_default=True))

    indexes += declared
    indexes += [_Index(url) for url in _listed_urls(layers, "extra-index-url")]
    for layer in layers:
        if "index-url" in layer.table:
            indexes.append(_Index(registry_url(layer.table["index-url"], layer.folder), is_default=True))
    return _first_of_each_name(indexes)


def _first_of_each_name(indexes: list[_Index]) -> list[_Index]:
    """Drop each index whose name an earlier one has. Those without a name all stay."""
    kept: list[_Index] = []
    for index in indexes:
        if not index.name or all(index.name != earlier.name for earlier in kept):
            kept.append(index)
    return kept


def _proxy_indexes(layers: list[Layer]) -> list[_Index]:
    proxies = []
    for word in _words_in_variable("UV_PROXY_INDEX"):
        proxy = _parse_index(word, declared=[])
        proxies.append(proxy._replace(proxy_for=_index_variable("UV_PROXY_INDEX", proxy, "PROXY_FOR")))
    return proxies + _declared_indexes(layers, "proxy-index")


def _stands_for(proxy: _Index, index: _Index) -> bool:
    wanted = proxy.proxy_for.rstrip("/")
    if index.name and wanted == index.name:
        return True
    return wanted == public_url(index.url)


def _through_proxies(indexes: list[_Index], layers: list[Layer]) -> list[_Index]:
    """Return the indexes with each proxy index in the place of the one that it stands for."""
    proxies = _proxy_indexes(layers)
    replaced = []
    for index in indexes:
        serving = next((proxy for proxy in proxies if _stands_for(proxy, index)), index)
        replaced.append(index._replace(url=serving.url, name=serving.name))
    for proxy in proxies:
        # An address that no index has can only be that of uv's built-in default.
        if "://" in proxy.proxy_for and not any(_stands_for(proxy, index) for index in indexes):
            replaced.append(proxy._replace(is_default=True))
    return replaced


def with_login_of_variables(url: str, name: str) -> str:
    """Return the address of the index `name`, with the login that uv's variables give an index of that name."""
    return _url_with_login(_Index(url, name))


def _url_with_login(index: _Index) -> str:
    """Return the index's address, with the login from its variables if they give one."""
    user = quote(_index_variable("UV_INDEX", index, "USERNAME"), safe="")
    password = quote(_index_variable("UV_INDEX", index, "PASSWORD"), safe="")
    login = f"{user}:{password}" if password else user
    if not login:
        return index.url
    return str(Address.parse(index.url)._replace(login=login))
