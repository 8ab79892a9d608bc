"""pip's network settings, from pip.conf files and variables."""

from __future__ import annotations

import configparser
import os
import sys
from pathlib import Path

from envbuilder.model.errors import InputError
from envbuilder.registry.places import address, existing, is_true, system_folders, user_folder
from envbuilder.registry.settings import Settings
from envbuilder.system.textio import read_text


def read_pip(settings: Settings) -> None:
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    chosen = os.environ.get("PIP_CONFIG_FILE")
    legacy = Path.home() / ("pip" if sys.platform == "win32" else ".pip") / name
    personal = [] if chosen and os.path.exists(chosen) else [legacy, user_folder() / "pip" / name]
    system = [*(folder / "pip" / name for folder in system_folders()), Path("/etc", name)]
    paths = [*system, *personal, Path(sys.prefix, name), chosen]
    parser = configparser.RawConfigParser(strict=False)
    for path in existing(*([] if chosen == os.devnull else paths)):
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            line = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
            raise InputError("not a valid pip configuration line", where=f"{path}:{line}") from None
    values = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    values |= {key[4:].lower().replace("_", "-"): v for key, v in os.environ.items() if key.startswith("PIP_") and v}
    settings.index = address(values["index-url"]) if values.get("index-url") else None
    settings.extra_indexes = [address(url) for url in values.get("extra-index-url", "").split()]
    settings.find_links = [address(url) for url in values.get("find-links", "").split()]
    settings.no_index = is_true(values.get("no-index"))
    settings.index_strategy = "unsafe-best-match"  # what pip does with several indexes
    settings.pypi.ca_bundle = os.path.expanduser(values.get("cert", "")) or settings.pypi.ca_bundle
    settings.pypi.client_certificate = os.path.expanduser(values.get("client-cert", "")) or None
    settings.keyring = values.get("keyring-provider") in ("subprocess", "import")
    settings.pypi.trusted_hosts = values.get("trusted-host", "").split()
    if values.get("proxy"):
        settings.pypi.proxies = {"http": values["proxy"], "https": values["proxy"]}
