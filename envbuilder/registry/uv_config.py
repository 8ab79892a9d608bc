"""uv's network settings, found and merged by uv's own rules. tests/test_networks.py compares the two."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from envbuilder.model.errors import InputError
from envbuilder.model.redact import Address, public_url
from envbuilder.registry.places import address, as_variable, existing, is_true, system_folders, user_folder
from envbuilder.registry.settings import Settings
from envbuilder.system.textio import locate, parse_toml, read_text

Table = dict[str, Any]

_LISTS = ("extra-index-url", "find-links", "allow-insecure-host", "no-proxy")
_TEXTS = ("index-url", "index-strategy", "keyring-provider", "http-proxy", "https-proxy")
_TABLES = ("index", "proxy-index")
_IN_PIP_TABLE = ("index-url", "extra-index-url", "find-links", "no-index", "index-strategy", "keyring-provider")


class _Index(NamedTuple):
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False
    flat: bool = False
    proxy_for: str = ""


class _Layer(NamedTuple):
    """One file's settings, or its `[pip]` table. Paths in it count from `folder`."""

    table: Table
    folder: Path


def _fault(table: Table) -> tuple[str, str] | None:
    """A key that we read and whose value has the wrong shape, with the right one."""
    for key, value in table.items():
        items = value if isinstance(value, list) else [None]
        if key in _TEXTS and not isinstance(value, str):
            return key, "text in quotes"
        if key in _LISTS and not all(isinstance(item, str) for item in items):
            return key, "a list of texts in quotes"
        if key in _TABLES and not all(isinstance(item, dict) and isinstance(item.get("url"), str) for item in items):
            return key, f"written as [[{key}]] tables, each with a url"
        if key == "pip" and not isinstance(value, dict):
            return key, "a table"
    return None


def _tool_table(folder: Path) -> Table | None:
    """`[tool.uv]`. uv passes over a pyproject.toml that it cannot parse."""
    try:
        tools = parse_toml(read_text(folder / "pyproject.toml"), "").get("tool")
    except InputError:
        return None
    table = tools.get("uv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else None


def _workspace_root(start: Path) -> Path:
    """A member of a workspace takes its settings from the workspace's root."""
    projects = (folder for folder in (start, *start.parents) if os.path.isfile(folder / "pyproject.toml"))
    member, outer = next(projects, start), next(projects, None)
    workspace = (_tool_table(outer) or {}).get("workspace") if outer else None
    if not outer or not isinstance(workspace, dict):
        return member

    def lists(key: str) -> bool:
        patterns = workspace[key] if isinstance(workspace.get(key), list) else []
        return any(member.match(os.path.normpath(outer / str(pattern))) for pattern in patterns)

    return outer if lists("members") and not lists("exclude") else member


def _files(project: Path) -> list[Path]:
    """The one that wins comes first: the nearest of the project's, the user's, the system's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if is_true(os.environ.get("UV_NO_CONFIG")):
        return []
    root = _workspace_root(project)
    near = (
        path
        for folder in (root, *root.parents)
        for path in existing(folder / "uv.toml", folder / "pyproject.toml")
        if path.name == "uv.toml" or _tool_table(folder) is not None
    )
    system = existing(*(folder / "uv/uv.toml" for folder in (*system_folders(), Path("/etc"))))
    wanted = not is_true(os.environ.get("UV_NO_SYSTEM_CONFIG"))
    return list(existing(next(near, None), user_folder() / "uv/uv.toml", next(system, None) if wanted else None))


def _layers(project: Path) -> list[_Layer]:
    """Every `[pip]` table wins over every top level."""
    for_pip, general = [], []
    for path in _files(project):
        text = read_text(path)
        table = (_tool_table(path.parent) or {}) if path.name == "pyproject.toml" else parse_toml(text, str(path))
        if fault := _fault(table) or _fault(table.get("pip", {})):
            raise InputError(f"uv's `{fault[0]}` must be {fault[1]}", where=locate(text, str(path), fault[0]))
        for_pip.append(_Layer({k: v for k, v in table.get("pip", {}).items() if k in _IN_PIP_TABLE}, path.parent))
        general.append(_Layer(table, path.parent))
    return for_pip + general


def _first(layers: list[_Layer], key: str) -> Any:
    return next((layer.table[key] for layer in layers if key in layer.table), None)


def _addresses(layers: list[_Layer], key: str) -> list[str]:
    return [address(url, layer.folder) for layer in layers for url in layer.table.get(key, ())]


def _declared(layers: list[_Layer], key: str) -> list[_Index]:
    return [
        _Index(
            address(entry["url"], layer.folder),
            str(entry.get("name", "")),
            is_true(entry.get("default")),
            is_true(entry.get("explicit")),
            entry.get("format") == "flat",
            str(entry.get("proxy-for", "")),
        )
        for layer in layers
        for entry in layer.table.get(key, ())
    ]


def _variable(pattern: str, name: str) -> str:
    return os.environ.get(pattern.format(as_variable(name)), "") if name else ""


def _from_word(word: str, declared: list[_Index], default: bool = False) -> _Index:
    """An address, `name=address`, or the name of a declared index."""
    if known := next((index for index in declared if index.name == word), None):
        return known._replace(default=default, explicit=False)
    named = re.fullmatch(r"([\w.-]+)=(.+)", word)
    return _Index(address(named[2] if named else word), named[1] if named else "", default)


def _indexes(layers: list[_Layer]) -> list[_Index]:
    """In order of priority. Of several with one name, the first counts."""
    env, declared = os.environ, _declared(layers, "index")
    found = [_from_word(env["UV_DEFAULT_INDEX"], declared, default=True)] if env.get("UV_DEFAULT_INDEX") else []
    found += [_from_word(word, declared) for word in env.get("UV_INDEX", "").split()]
    found += [_Index(address(url)) for url in env.get("UV_EXTRA_INDEX_URL", "").split()]
    found += [_Index(address(env["UV_INDEX_URL"]), default=True)] if env.get("UV_INDEX_URL") else []
    found += [*declared, *map(_Index, _addresses(layers, "extra-index-url"))]
    found += [_Index(address(t["index-url"], folder), default=True) for t, folder in layers if "index-url" in t]
    return [index for i, index in enumerate(found) if not index.name or index.name not in (o.name for o in found[:i])]


def _proxied(indexes: list[_Index], layers: list[_Layer]) -> list[_Index]:
    """Each proxy index in the place of the one that it stands for."""
    given = [_from_word(word, []) for word in os.environ.get("UV_PROXY_INDEX", "").split()]
    proxies = [proxy._replace(proxy_for=_variable("UV_PROXY_INDEX_{}_PROXY_FOR", proxy.name)) for proxy in given]
    proxies += _declared(layers, "proxy-index")

    def serves(proxy: _Index, index: _Index) -> bool:
        return proxy.proxy_for.rstrip("/") in (index.name or None, public_url(index.url))

    # An address that no index has can only be that of uv's built-in default.
    spare = [p for p in proxies if "://" in p.proxy_for and not any(serves(p, index) for index in indexes)]
    chosen = [(index, next((proxy for proxy in proxies if serves(proxy, index)), index)) for index in indexes]
    replaced = [index._replace(url=proxy.url, name=proxy.name) for index, proxy in chosen]
    return replaced + [proxy._replace(default=True) for proxy in spare]


def _with_login(index: _Index) -> str:
    user, password = (quote(_variable(f"UV_INDEX_{{}}_{p}", index.name), safe="") for p in ("USERNAME", "PASSWORD"))
    login = f"{user}:{password}" if password else user
    return str(Address.parse(index.url)._replace(login=login)) if login else index.url


def read_uv(settings: Settings, project: Path) -> None:
    """uv's settings win over pip's."""
    env, layers, access = os.environ, _layers(project), settings.pypi
    indexes = _proxied(_indexes(layers), layers)
    default = [index for index in indexes if index.default][:1]
    searched = [index for index in (*(i for i in indexes if not i.default), *default) if not index.explicit]
    simple = [_with_login(index) for index in searched if not index.flat]
    if default:  # even one that is never searched switches PyPI off
        settings.index = simple.pop() if simple else None
        settings.no_index |= settings.index is None
    if searched or default:
        settings.extra_indexes, settings.index_strategy = simple, None
    strategy = env.get("UV_INDEX_STRATEGY") or _first(layers, "index-strategy")
    settings.index_strategy = strategy or settings.index_strategy
    settings.find_links += [_with_login(index) for index in searched if index.flat]
    settings.find_links += map(address, filter(None, env.get("UV_FIND_LINKS", "").split(",")))
    settings.find_links += _addresses(layers, "find-links")
    settings.no_index |= is_true(_first(layers, "no-index"))
    settings.offline |= is_true(env.get("UV_OFFLINE") or _first(layers, "offline"))
    if provider := env.get("UV_KEYRING_PROVIDER") or _first(layers, "keyring-provider"):
        settings.keyring = provider == "subprocess"
    access.client_certificate = env.get("SSL_CLIENT_CERT") or access.client_certificate
    access.proxies |= {scheme: url for scheme in ("http", "https") if (url := _first(layers, f"{scheme}-proxy"))}
    access.trusted_hosts += env.get("UV_INSECURE_HOST", "").split()
    for layer in layers:
        access.trusted_hosts += layer.table.get("allow-insecure-host", ())
        access.no_proxy += layer.table.get("no-proxy", ())
