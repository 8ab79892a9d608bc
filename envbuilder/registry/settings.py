"""Registry addresses, proxies, certificates and credentials, read from conda's, pip's and uv's configuration."""

from __future__ import annotations

import configparser
import contextlib
import functools
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envbuilder.model.errors import InputError
from envbuilder.model.redact import public_url
from envbuilder.registry.places import address, as_variable, existing, is_true, system_folders, user_folder
from envbuilder.registry.uv_config import read_uv
from envbuilder.system.textio import parse_yaml, read_text

DEFAULT_CHANNEL = "conda-forge"


@dataclass
class Access:
    """How to reach one kind of registry."""

    proxies: dict[str, str] = field(default_factory=dict)
    ca_bundle: str | None = None
    trusted_hosts: list[str] = field(default_factory=list)
    no_proxy: list[str] = field(default_factory=list)
    client_certificate: str | None = None

    def proxy_exceptions(self) -> str:
        given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        return ",".join(filter(None, [given, *self.no_proxy]))

    def environment(self) -> dict[str, str]:
        """This process's variables, with these settings as rattler and uv read them."""
        env = dict(os.environ)
        for scheme, proxy in self.proxies.items():
            env[f"{scheme.upper()}_PROXY"] = env[f"{scheme}_proxy"] = proxy
        if self.no_proxy:
            env["NO_PROXY"] = env["no_proxy"] = self.proxy_exceptions()
        if self.client_certificate:
            env["SSL_CLIENT_CERT"] = self.client_certificate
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
    keyring: bool = False

    def registries(self) -> list[str]:
        """Every configured source of wheels."""
        return [*filter(None, [self.index]), *self.extra_indexes, *self.find_links]

    def configured_channel(self, channel: str) -> str | None:
        """The address that the user's configuration gives a channel; None leaves it to rattler's default."""
        if given := os.environ.get(channel_variable(channel)):
            return given.rstrip("/")
        if "://" in channel:
            known = (url for url in self.channel_urls.values() if public_url(url, is_conda=True) == channel.rstrip("/"))
            return next(known, channel.rstrip("/"))
        return self.channel_urls.get(channel) or (f"{self.channel_alias}/{channel}" if self.channel_alias else None)

    def channel_url(self, channel: str) -> str:
        if configured := self.configured_channel(channel):
            return configured
        from rattler import Channel

        return Channel(channel).base_url.rstrip("/")


def channel_name(channel: str) -> str:
    """A channel's name: the last part of its address, which is never a credential."""
    return public_url(channel, is_conda=True).rstrip("/").rpartition("/")[2] if "://" in channel else channel


def channel_variable(channel: str) -> str:
    """The variable that stands for a channel's address in a portable lock."""
    return "ENVBUILDER_CHANNEL_" + as_variable(channel_name(channel))


def stall_limit() -> float:
    """Seconds of silence after which a connection counts as lost."""
    with contextlib.suppress(ValueError):
        return max(float(os.environ.get("ENVBUILDER_HTTP_TIMEOUT", "")), 0.1)
    return 60


def load_settings(project: Path | None = None, offline: bool = False) -> Settings:
    settings = Settings(offline=offline or is_true(os.environ.get("ENVBUILDER_OFFLINE", "")))
    shared = next(filter(None, map(os.environ.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))), None)
    settings.conda.ca_bundle = settings.pypi.ca_bundle = shared
    uv = functools.partial(read_uv, project=(project or Path()).absolute())
    for tool, read in (("conda", _read_conda), ("pip", _read_pip), ("uv", uv)):
        try:
            read(settings)
        except ValueError:  # the address is not repeated: what spoils it is most often its password
            hint = "in a user name or password, write / as %2F, # as %23, ? as %3F and [ as %5B"
            raise InputError(f"an address in {tool}'s settings or variables is not valid", hint=hint) from None
    return settings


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


def _read_conda(settings: Settings) -> None:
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


def _read_pip(settings: Settings) -> None:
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
