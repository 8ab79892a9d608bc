"""Gather the user's settings from conda's, pip's and uv's configuration."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from envbuilder.model.errors import InputError
from envbuilder.registry.conda_config import read_conda
from envbuilder.registry.pip_config import read_pip
from envbuilder.registry.places import is_true
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv_config import read_uv

_CA_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")  # the first that is set counts


def load_settings(project: Path | None = None, offline: bool = False) -> Settings:
    """Return the settings that apply in `project`, or in the working folder."""
    settings = Settings(offline=offline or is_true(os.environ.get("ENVBUILDER_OFFLINE", "")))
    settings.conda.ca_bundle = settings.pypi.ca_bundle = _ca_bundle_in_variables()
    folder = (project or Path()).absolute()
    with _bad_addresses_blamed_on("conda"):
        read_conda(settings)
    with _bad_addresses_blamed_on("pip"):
        read_pip(settings)
    with _bad_addresses_blamed_on("uv"):
        read_uv(settings, folder)
    return settings


def _ca_bundle_in_variables() -> str | None:
    for name in _CA_BUNDLE_VARIABLES:
        if path := os.environ.get(name):
            return path
    return None


@contextlib.contextmanager
def _bad_addresses_blamed_on(tool: str) -> Iterator[None]:
    try:
        yield
    except ValueError:  # the address is not repeated: what spoils it is most often its password
        hint = "in a user name or password, write / as %2F, # as %23, ? as %3F and [ as %5B"
        raise InputError(f"an address in {tool}'s settings or variables is not valid", hint=hint) from None
