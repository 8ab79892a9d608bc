"""pip's network settings, from pip.conf files and variables."""

import os
import sys
from pathlib import Path

from envbuilder.model.errors import InputError
from envbuilder.registry.places import existing_files, is_true, registry_url, system_folders, user_folder
from envbuilder.registry.settings import PROXY_SCHEMES, Settings
from envbuilder.system.textio import read_text

_MACOS_FOLDER = "Library/Application Support/pip"


def read_pip(settings: Settings) -> None:
    """Read pip's configuration into `settings`."""
    options = _options_in_files(_config_files()) | _options_in_variables()

    settings.index = registry_url(options["index-url"]) if options.get("index-url") else None
    settings.extra_indexes = [registry_url(url) for url in options.get("extra-index-url", "").split()]
    settings.find_links = [registry_url(url) for url in options.get("find-links", "").split()]
    settings.no_index = is_true(options.get("no-index"))
    settings.index_strategy = "unsafe-best-match"  # what pip does with several indexes
    settings.keyring = options.get("keyring-provider") in ("subprocess", "import")

    access = settings.pypi
    access.ca_bundle = os.path.expanduser(options.get("cert", "")) or access.ca_bundle
    access.client_certificate = os.path.expanduser(options.get("client-cert", "")) or None
    access.trusted_hosts = options.get("trusted-host", "").split()
    if proxy := options.get("proxy"):
        access.proxies = dict.fromkeys(PROXY_SCHEMES, proxy)


def _config_files() -> list[Path]:
    """Return the files that pip reads. The one that wins comes last."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    folders = _system_wide_folders()
    if not (named and os.path.exists(named)):
        folders += _personal_folders()
    folders.append(Path(sys.prefix))

    file_name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    paths = [folder / file_name for folder in folders]
    if named:
        paths.append(Path(named))
    return existing_files(paths)


def _system_wide_folders() -> list[Path]:
    folders = [folder / "pip" for folder in system_folders()]
    folders.append(Path("/etc"))
    if sys.platform == "darwin":
        folders.append(Path("/", _MACOS_FOLDER))
    return folders


def _personal_folders() -> list[Path]:
    legacy = Path.home() / ("pip" if sys.platform == "win32" else ".pip")
    if sys.platform == "darwin" and os.path.isdir(Path.home() / _MACOS_FOLDER):
        return [legacy, Path.home() / _MACOS_FOLDER]
    return [legacy, user_folder() / "pip"]


def _options_in_files(paths: list[Path]) -> dict[str, str]:
    """Return the options that `pip install` would take from these files."""
    if not paths:
        return {}
    import configparser

    parser = configparser.RawConfigParser(strict=False)
    for path in paths:
        try:
            parser.read_string(read_text(path))
        except configparser.Error as error:
            raise InputError("not a valid pip configuration line", where=f"{path}:{_line_of(error)}") from None

    options = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            for key, value in parser.items(section):
                options[key.replace("_", "-")] = value
    return options


def _line_of(error: Exception) -> int:
    """Return the first line that configparser complains of. Its errors keep that in two different ways."""
    if line := getattr(error, "lineno", None):
        return int(line)
    bad_lines = getattr(error, "errors", [])
    return min((number for number, _ in bad_lines), default=1)


def _options_in_variables() -> dict[str, str]:
    """Return the options that variables set: PIP_INDEX_URL is index-url."""
    options = {}
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            options[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return options
