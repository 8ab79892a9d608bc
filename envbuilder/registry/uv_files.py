"""Find and read uv's configuration files, by uv's own rules."""

import os
from pathlib import Path
from typing import NamedTuple

from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.registry.places import existing_files, is_true, system_folders, user_folder
from envbuilder.system.parsing import locate, parse_toml
from envbuilder.system.textio import read_text

# The keys that we read, by the shape of their values.
_TEXTS = ("index-url", "index-strategy", "keyring-provider", "http-proxy", "https-proxy")
_LISTS = ("extra-index-url", "find-links", "allow-insecure-host", "no-proxy")
_TABLES = ("index", "proxy-index")
_INDEX_KEYS = (*_TABLES, "index-url", "extra-index-url", "find-links")
_IN_PIP_TABLE = ("index-url", "extra-index-url", "find-links", "no-index", "index-strategy", "keyring-provider")


class Layer(NamedTuple):
    """One file's settings, or its `[pip]` table. Paths in it count from `folder`."""

    table: Json
    folder: Path


def read_layers(project: Path) -> list[Layer]:
    """Return the settings that apply in `project`, the winning one first. Any `[pip]` table beats any top level."""
    pip_layers = []
    top_layers = []
    for path in _config_files(project):
        table = _read_table(path)
        for_pip = {key: value for key, value in table.get("pip", {}).items() if key in _IN_PIP_TABLE}
        pip_layers.append(Layer(for_pip, path.parent))
        top_layers.append(Layer(table, path.parent))
    return pip_layers + top_layers


def file_naming_indexes(project: Path) -> str:
    """Return the name of the project's own file that says where packages come from; empty if it has none."""
    path = _nearest_file(project)
    if not path or path.parent != project:
        return ""
    table = _read_table(path)
    return path.name if any(key in table or key in table.get("pip", {}) for key in _INDEX_KEYS) else ""


def _config_files(project: Path) -> list[Path]:
    """Return the project's file, the user's and the system's. The one that wins comes first."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if is_true(os.environ.get("UV_NO_CONFIG")):
        return []
    paths = []
    if nearest := _nearest_file(_workspace_root(project)):
        paths.append(nearest)
    paths += existing_files([user_folder() / "uv/uv.toml"])
    if not is_true(os.environ.get("UV_NO_SYSTEM_CONFIG")):
        system_files = existing_files(folder / "uv/uv.toml" for folder in (*system_folders(), Path("/etc")))
        paths += system_files[:1]
    return paths


def _nearest_file(start: Path) -> Path | None:
    """Return the first uv.toml, or pyproject.toml with a `[tool.uv]`, from `start` upwards."""
    for folder in (start, *start.parents):
        if os.path.isfile(folder / "uv.toml"):
            return folder / "uv.toml"
        if os.path.isfile(folder / "pyproject.toml") and _tool_table(folder) is not None:
            return folder / "pyproject.toml"
    return None


def _workspace_root(start: Path) -> Path:
    """Return the folder of the project around `start`; for a member of a workspace, the workspace's root."""
    projects = (folder for folder in (start, *start.parents) if os.path.isfile(folder / "pyproject.toml"))
    member = next(projects, start)
    outer = next(projects, None)
    if outer is None:
        return member
    workspace = (_tool_table(outer) or {}).get("workspace")
    if not isinstance(workspace, dict):
        return member
    is_listed = _matches_any(member, workspace.get("members"), outer)
    if is_listed and not _matches_any(member, workspace.get("exclude"), outer):
        return outer
    return member


def _matches_any(folder: Path, patterns: object, base: Path) -> bool:
    if not isinstance(patterns, list):
        return False
    return any(folder.match(os.path.normpath(base / str(pattern))) for pattern in patterns)


def _tool_table(folder: Path) -> Json | None:
    """Return `[tool.uv]` of the folder's pyproject.toml. uv passes over one that it cannot parse."""
    try:
        tools = parse_toml(read_text(folder / "pyproject.toml"), "").get("tool")
    except InputError:
        return None
    table = tools.get("uv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else None


def _read_table(path: Path) -> Json:
    """Return uv's settings in a file, once the keys that we read are known to have the right shapes."""
    text = read_text(path)
    is_pyproject = path.name == "pyproject.toml"
    table = _tool_table(path.parent) if is_pyproject else parse_toml(text, str(path))
    if table is None:
        return {}
    _refuse_wrong_shapes(table, text, path)
    _refuse_wrong_shapes(table.get("pip", {}), text, path)
    return table


def _refuse_wrong_shapes(table: Json, text: str, path: Path) -> None:
    for key, value in table.items():
        if shape := _missed_shape(key, value):
            raise InputError(f"uv's `{key}` must be {shape}", where=locate(text, str(path), key))


def _missed_shape(key: str, value: object) -> str | None:
    """Return the shape that the value of `key` must have, if it has another."""
    if key in _TEXTS and not isinstance(value, str):
        return "text in quotes"
    if key in _LISTS and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        return "a list of texts in quotes"
    if key in _TABLES and not (isinstance(value, list) and all(map(_is_table_with_url, value))):
        return f"written as [[{key}]] tables, each with a url"
    if key == "pip" and not isinstance(value, dict):
        return "a table"
    return None


def _is_table_with_url(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("url"), str)
