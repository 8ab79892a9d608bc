"""Registry addresses, proxies, certificates and credentials, read from conda's, pip's and uv's configuration."""

from __future__ import annotations

import configparser
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from envbuilder.errors import InputError
from envbuilder.redact import public_url
from envbuilder.textio import parse_toml, parse_yaml, read_text

DEFAULT_CHANNEL = "conda-forge"


@dataclass
class Access:
    """How to reach one kind of registry."""

    proxies: dict[str, str] = field(default_factory=dict)
    ca_bundle: str | None = None
    trusted_hosts: list[str] = field(default_factory=list)

    def environment(self) -> dict[str, str]:
        """This process's variables, with these settings as rattler and uv read them."""
        env = dict(os.environ)
        for scheme, proxy in self.proxies.items():
            env[f"{scheme.upper()}_PROXY"] = env[f"{scheme}_proxy"] = proxy
        if self.ca_bundle:
            env["SSL_CERT_DIR" if os.path.isdir(self.ca_bundle) else "SSL_CERT_FILE"] = self.ca_bundle
        return env


@dataclass
class Settings:
    offline: bool = False
    refresh: bool = False  # ask the registries again, however recently they answered
    conda: Access = field(default_factory=Access)
    channel_alias: str | None = None
    channel_urls: dict[str, str] = field(default_factory=dict)
    default_channels: tuple[str, ...] = (DEFAULT_CHANNEL,)
    pypi: Access = field(default_factory=Access)
    index: str | None = None
    extra_indexes: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False
    index_strategy: str | None = None

    def configured_channel(self, channel: str) -> str | None:
        """The address that the user's configuration gives a channel; None leaves it to rattler's default."""
        if given := os.environ.get(channel_variable(channel)):
            return given.rstrip("/")
        if "://" in channel:
            known = (url for url in self.channel_urls.values() if public_url(url) == channel.rstrip("/"))
            return next(known, channel.rstrip("/"))
        return self.channel_urls.get(channel) or (f"{self.channel_alias}/{channel}" if self.channel_alias else None)

    def channel_url(self, channel: str) -> str:
        if configured := self.configured_channel(channel):
            return configured
        from rattler import Channel

        return Channel(channel).base_url.rstrip("/")

    def with_credentials(self, url: str) -> str:
        """`url` with the user and password of a configured registry on the same scheme, host and port."""
        parts = urlsplit(url)
        for known in map(urlsplit, filter(None, [self.index, *self.extra_indexes, *self.find_links])):
            user, _, host = known.netloc.rpartition("@")
            if user and (known.scheme, host) == (parts.scheme, parts.netloc):
                return parts._replace(netloc=known.netloc).geturl()
        return url


def channel_name(channel: str) -> str:
    return channel.rstrip("/").rpartition("/")[2] if "://" in channel else channel


def channel_variable(channel: str) -> str:
    """The variable that stands for a channel's address in a portable lock."""
    return "ENVBUILDER_CHANNEL_" + re.sub(r"\W", "_", channel_name(channel), flags=re.ASCII).upper()


def is_local(url: str) -> bool:
    return url.startswith("file:") or "://" not in url


def load_settings(project: Path | None = None, offline: bool = False) -> Settings:
    settings = Settings(offline=offline or _is_true(os.environ.get("ENVBUILDER_OFFLINE", "")))
    shared = next(filter(None, map(os.environ.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))), None)
    settings.conda.ca_bundle = settings.pypi.ca_bundle = shared
    _read_conda(settings)
    _read_pip(settings)
    _read_uv(settings, project)
    return settings


def _is_true(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _existing(*paths: str | Path | None) -> Iterator[Path]:
    return (Path(path) for path in paths if path and os.path.isfile(path))


def _address(text: object) -> str:
    url = os.path.expandvars(str(text)).strip().rstrip("/")
    return url if "://" in url else Path(url).expanduser().absolute().as_uri()


def _config_folders() -> tuple[Path, Path]:
    """The system's and the user's."""
    if sys.platform == "win32":
        return Path(os.environ.get("PROGRAMDATA", "C:/ProgramData")), Path(os.environ.get("APPDATA") or Path.home())
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")[0]
    return Path(system), Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _condarc() -> dict[str, Any]:
    env, user = os.environ, Path.home()
    system, config = _config_folders()
    folders: list[str | Path | None] = ["/etc/conda", "/var/lib/conda", system / "conda"]
    folders += [env.get("CONDA_ROOT"), env.get("MAMBA_ROOT_PREFIX"), config / "conda", user / ".conda"]
    paths = [Path(folder, name) for folder in folders if folder for name in (".condarc", "condarc")]
    active = env.get("CONDA_PREFIX") and Path(env["CONDA_PREFIX"], ".condarc")
    merged: dict[str, Any] = {}
    for path in _existing(*paths, user / ".condarc", user / ".mambarc", active, env.get("CONDARC")):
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


def _read_conda(settings: Settings) -> None:
    config = _condarc()

    def table(key: str) -> dict[str, Any]:
        return config[key] if isinstance(config.get(key), dict) else {}

    if config["channel_alias"]:
        settings.channel_alias = _address(config["channel_alias"])
    listed = [str(entry) for entry in config["channels"]] if isinstance(config.get("channels"), list) else []
    addresses = {channel_name(url): url for url in (_address(e) for e in listed if "://" in e or os.path.isabs(e))}
    settings.channel_urls = {name: f"{_address(base)}/{name}" for name, base in table("custom_channels").items()}
    settings.channel_urls |= {name: _address(urls[0]) for name, urls in table("mirrored_channels").items() if urls}
    settings.channel_urls |= addresses
    # Someone who lists only addresses of their own is behind a mirror that has another name.
    if addresses and DEFAULT_CHANNEL not in (*listed, *settings.channel_urls):
        settings.default_channels = tuple(addresses)
    settings.conda.proxies = {k: str(v) for k, v in table("proxy_servers").items() if k in ("http", "https")}
    if config["ssl_verify"] and os.path.exists(bundle := os.path.expanduser(str(config["ssl_verify"]))):
        settings.conda.ca_bundle = bundle
    settings.offline |= _is_true(config["offline"])


def _read_pip(settings: Settings) -> None:
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    system, user = _config_folders()
    chosen = os.environ.get("PIP_CONFIG_FILE")
    legacy = Path.home() / ("pip" if sys.platform == "win32" else ".pip") / name
    personal = [] if chosen and os.path.exists(chosen) else [legacy, user / "pip" / name]
    paths = [system / "pip" / name, Path("/etc", name), *personal, Path(sys.prefix, name), chosen]
    parser = configparser.RawConfigParser(strict=False)
    for path in _existing(*([] if chosen == os.devnull else paths)):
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
    settings.index = _address(values["index-url"]) if values.get("index-url") else None
    settings.extra_indexes = [_address(url) for url in values.get("extra-index-url", "").split()]
    settings.find_links = [_address(url) for url in values.get("find-links", "").split()]
    settings.no_index = _is_true(values.get("no-index"))
    settings.index_strategy = "unsafe-best-match"  # what pip does with several indexes
    settings.pypi.ca_bundle = os.path.expanduser(values.get("cert", "")) or settings.pypi.ca_bundle
    settings.pypi.trusted_hosts = values.get("trusted-host", "").split()
    if values.get("proxy"):
        settings.pypi.proxies = {"http": values["proxy"], "https": values["proxy"]}


def _uv_index(entry: dict[str, Any]) -> str:
    url = _address(entry.get("url", ""))
    stem = "UV_INDEX_" + re.sub(r"\W", "_", str(entry.get("name", ""))).upper()
    user, password = (quote(os.environ.get(f"{stem}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
    return url.replace("://", f"://{user}:{password}@", 1) if user or password else url


def _read_uv(settings: Settings, project: Path | None) -> None:
    """uv's settings win over pip's."""
    env = os.environ
    system, user = _config_folders()
    paths: list[str | Path] = ["/etc/uv/uv.toml", system / "uv/uv.toml", user / "uv/uv.toml"]
    paths += [project / "pyproject.toml", project / "uv.toml"] if project else []
    paths = [env["UV_CONFIG_FILE"]] if env.get("UV_CONFIG_FILE") else [] if env.get("UV_NO_CONFIG") else paths
    config: dict[str, Any] = {}
    for path in _existing(*paths):
        content = parse_toml(read_text(path), str(path))
        content = content.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else content
        config |= content | content.get("pip", {})
    indexes = [entry for entry in config.get("index", []) if not entry.get("explicit")]
    default = next((_uv_index(entry) for entry in indexes if entry.get("default")), config.get("index-url"))
    default = env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL") or default
    extras = [_uv_index(entry) for entry in indexes if not entry.get("default")] + config.get("extra-index-url", [])
    for word in f"{env.get('UV_INDEX', '')} {env.get('UV_EXTRA_INDEX_URL', '')}".split():
        named = re.fullmatch(r"([\w-]+)=(.+)", word)
        extras.insert(0, _uv_index({"name": named[1], "url": named[2]}) if named else word)
    if default or extras:
        settings.index = _address(default) if default else settings.index
        settings.extra_indexes = [_address(url) for url in extras]
        settings.index_strategy = config.get("index-strategy")
    links = [*config.get("find-links", []), *filter(None, env.get("UV_FIND_LINKS", "").split(","))]
    settings.find_links += map(_address, links)
    settings.no_index |= _is_true(config.get("no-index"))
    settings.pypi.trusted_hosts += config.get("allow-insecure-host", []) + env.get("UV_INSECURE_HOST", "").split()
    settings.offline |= _is_true(env.get("UV_OFFLINE") or config.get("offline"))
