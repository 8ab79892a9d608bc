"""Gather the user's settings from conda's, pip's and uv's configuration."""

from __future__ import annotations

import functools
import os
from pathlib import Path

from envbuilder.model.errors import InputError
from envbuilder.registry.conda_config import read_conda
from envbuilder.registry.pip_config import read_pip
from envbuilder.registry.places import is_true
from envbuilder.registry.settings import Settings
from envbuilder.registry.uv_config import read_uv


def load_settings(project: Path | None = None, offline: bool = False) -> Settings:
    settings = Settings(offline=offline or is_true(os.environ.get("ENVBUILDER_OFFLINE", "")))
    shared = next(filter(None, map(os.environ.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))), None)
    settings.conda.ca_bundle = settings.pypi.ca_bundle = shared
    uv = functools.partial(read_uv, project=(project or Path()).absolute())
    for tool, read in (("conda", read_conda), ("pip", read_pip), ("uv", uv)):
        try:
            read(settings)
        except ValueError:  # the address is not repeated: what spoils it is most often its password
            hint = "in a user name or password, write / as %2F, # as %23, ? as %3F and [ as %5B"
            raise InputError(f"an address in {tool}'s settings or variables is not valid", hint=hint) from None
    return settings
