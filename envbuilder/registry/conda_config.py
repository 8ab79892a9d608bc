"""conda's network settings, from .condarc files and variables."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from envbuilder.model.errors import InputError
from envbuilder.registry.places import address, existing, is_true, system_folders, user_folder
from envbuilder.registry.settings import DEFAULT_CHANNEL, Settings, channel_name
from envbuilder.system.textio import parse_yaml, read_text


def _condarc() -> dict[str, Any]:
    env, user = os.environ, Path.home()
    folders: list[str | Path | None] = ["/etc/conda", "/var/lib/conda", *(f / "conda" for f in system_folders())]
    folders += [env.get("CONDA_ROOT"), env.get("MAMBA_ROOT_PREFIX"), user_folder() / "conda", user / ".conda"]
    paths = [Path(folder, name) for folder in folders if folder for name in (".condarc", "condarc")]
    active = env.get("CONDA_PREFIX") and Path(env["CONDA_PREFIX"], ".condarc")
    merged: dict[str, Any] = {}
    for path in existing(*paths, user / ".condarc", user / ".mambarc", active, env.get("CONDARC")):
        content = parse_yaml(read_text(path), str(path)) or {}
        if not isinstance(content, dict):
            raise InputError("expected settings of the form `key: value`", where=str(path))
        for key, value in content.items():
            before = merged.get(key)
            if isinstance(value, list) and isinstance(before, list):
                value = value + before
            elif isinstance(value, dict) and isinstance(before, dict):
                value = before | value
            merged[key] = value
    for key in ("channel_alias", "ssl_verify", "offline"):
        merged[key] = env.get(f"CONDA_{key.upper()}") or merged.get(key)
    if env.get("CONDA_CHANNELS"):
        merged["channels"] = env["CONDA_CHANNELS"].split(",")
    return merged


def read_conda(settings: Settings) -> None:
    config = _condarc()

    def table(key: str) -> dict[str, Any]:
        return config[key] if isinstance(config.get(key), dict) else {}

    if config["channel_alias"]:
        settings.channel_alias = address(config["channel_alias"])
    listed = [str(entry) for entry in config["channels"]] if isinstance(config.get("channels"), list) else []
    addresses = {channel_name(url): url for url in (address(e) for e in listed if "://" in e or os.path.isabs(e))}
    settings.channel_urls = {name: f"{address(base)}/{name}" for name, base in table("custom_channels").items()}
    mirrors = {name: urls if isinstance(urls, list) else [urls] for name, urls in table("mirrored_channels").items()}
    settings.channel_urls |= {name: address(urls[0]) for name, urls in mirrors.items() if urls and urls[0]}
    settings.channel_urls |= addresses
    # Someone who lists only addresses of their own is behind a mirror that has another name.
    if addresses and DEFAULT_CHANNEL not in (*listed, *settings.channel_urls):
        settings.default_channels = tuple(addresses)
    settings.conda.proxies = {k: str(v) for k, v in table("proxy_servers").items() if k in ("http", "https")}
    if config["ssl_verify"] and os.path.exists(bundle := os.path.expanduser(str(config["ssl_verify"]))):
        settings.conda.ca_bundle = bundle
    settings.offline |= is_true(config["offline"])
