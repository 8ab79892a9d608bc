"""conda's network settings, from .condarc files and variables."""

import os
from pathlib import Path

from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.registry.places import existing_files, is_true, registry_url, system_folders, user_folder
from envbuilder.registry.settings import DEFAULT_CHANNEL, PROXY_SCHEMES, Settings, channel_name
from envbuilder.system.parsing import parse_yaml
from envbuilder.system.textio import read_text


def read_conda(settings: Settings) -> None:
    """Read conda's configuration into `settings`."""
    config = _merged_config()
    _read_channels(config, settings)
    proxies = _table(config, "proxy_servers")
    settings.conda.proxies = {scheme: str(url) for scheme, url in proxies.items() if scheme in PROXY_SCHEMES}
    if config["ssl_verify"]:
        bundle = os.path.expanduser(str(config["ssl_verify"]))
        if os.path.exists(bundle):  # and not just true or false
            settings.conda.ca_bundle = bundle
    settings.offline |= is_true(config["offline"])


def _config_files() -> list[Path]:
    """Return the files that conda and mamba read. The one that wins comes last."""
    home = Path.home()
    folders = [Path("/etc/conda"), Path("/var/lib/conda")]
    folders += [folder / "conda" for folder in system_folders()]
    folders += [Path(os.environ[name]) for name in ("CONDA_ROOT", "MAMBA_ROOT_PREFIX") if os.environ.get(name)]
    folders += [user_folder() / "conda", home / ".conda"]

    paths = [folder / name for folder in folders for name in (".condarc", "condarc")]
    paths += [home / ".condarc", home / ".mambarc"]
    if active_prefix := os.environ.get("CONDA_PREFIX"):
        paths.append(Path(active_prefix, ".condarc"))
    if named := os.environ.get("CONDARC"):
        paths.append(Path(named))
    return existing_files(paths)


def _merged_config() -> Json:
    """Return what all the files say together, with the variables on top."""
    merged: Json = {}
    for path in _config_files():
        content = parse_yaml(read_text(path), str(path)) or {}
        if not isinstance(content, dict):
            raise InputError("expected settings of the form `key: value`", where=str(path))
        for key, value in content.items():
            merged[key] = _merge(merged.get(key), value)
    for key in ("channel_alias", "ssl_verify", "offline"):
        merged[key] = os.environ.get(f"CONDA_{key.upper()}") or merged.get(key)
    if channels := os.environ.get("CONDA_CHANNELS"):
        merged["channels"] = channels.split(",")
    return merged


def _merge(earlier: object, later: object) -> object:
    """Return a key's value after a later file has set it too. Lists and tables add up."""
    if isinstance(earlier, list) and isinstance(later, list):
        return later + earlier
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | later
    return later


def _table(config: Json, key: str) -> Json:
    value = config.get(key)
    return value if isinstance(value, dict) else {}


def _read_channels(config: Json, settings: Settings) -> None:
    if config["channel_alias"]:
        settings.channel_alias = registry_url(config["channel_alias"])

    channels = config.get("channels")
    listed = [str(entry) for entry in channels] if isinstance(channels, list) else []
    listed_urls = [registry_url(entry) for entry in listed if "://" in entry or os.path.isabs(entry)]
    own_channels = {channel_name(url): url for url in listed_urls}

    for name, base in _table(config, "custom_channels").items():
        settings.channel_urls[name] = f"{registry_url(base)}/{name}"
    for name, mirrors in _table(config, "mirrored_channels").items():
        first_mirror = mirrors[0] if mirrors and isinstance(mirrors, list) else mirrors
        if first_mirror:
            settings.channel_urls[name] = registry_url(first_mirror)
    settings.channel_urls |= own_channels

    # Someone who lists only addresses of their own is behind a mirror that has another name.
    if own_channels and DEFAULT_CHANNEL not in (*listed, *settings.channel_urls):
        settings.default_channels = tuple(own_channels)
