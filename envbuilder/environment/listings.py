"""The files that each installed package says it has."""

from __future__ import annotations

import base64
import csv
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from envbuilder.environment.layout import site_packages_of
from envbuilder.model.specifiers import normalise
from envbuilder.system import files


class ListedFile(NamedTuple):
    path: str  # with forward slashes, from site-packages for a wheel and from the prefix for conda
    size: int | None
    sha256: str  # in hex or in a RECORD's base64; empty if none is listed


def has_sha256(path: Path, listed: str) -> bool:
    hasher = hashlib.sha256()
    for chunk in files.read_chunks(path):
        hasher.update(chunk)
    return listed in (hasher.hexdigest(), base64.urlsafe_b64encode(hasher.digest()).decode().rstrip("="))


def dist_infos(prefix: Path) -> dict[str, Path]:
    """The metadata folder of each Python package in the prefix, by the package's name."""
    folders = (folder for site in site_packages_of(prefix) for folder in site.glob("*.dist-info"))
    return {normalise(folder.name.partition("-")[0]): folder for folder in folders}


def wheel_files(dist_info: Path) -> list[ListedFile]:
    """What a wheel's RECORD lists; nothing if that is gone."""
    try:
        lines = (dist_info / "RECORD").read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return []
    return [
        ListedFile(path, int(size) if size.isdecimal() else None, digest.partition("sha256=")[2])
        for path, digest, size in (row for row in csv.reader(lines) if len(row) == 3)
    ]


def conda_files(meta_file: Path) -> list[ListedFile]:
    """What a file in conda-meta lists, with the hashes that the files had once the prefix was patched into them."""
    try:
        entries = json.loads(meta_file.read_bytes())["paths_data"]["paths"]
        return [
            ListedFile(entry["_path"], None, entry.get("sha256_in_prefix") or entry.get("sha256") or "")
            for entry in entries
            if entry["path_type"] != "directory"
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []
