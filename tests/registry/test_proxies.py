"""Proxies from each tool's settings. The mirror's name does not exist, so only a proxy can answer for it."""

import importlib.util

import pytest

from envbuilder.model.errors import EnvbuilderError
from envbuilder.registry import web
from envbuilder.registry.settings import Access
from tests.support.files import write_files
from tests.support.packages import CUBLAS
from tests.support.registry import Registry

MIRROR = "http://mirror.example.org"


def test_condas_and_pips_proxies_carry_every_request(project, registry):
    del project.variables["CONDA_CHANNEL_ALIAS"], project.variables["PIP_INDEX_URL"]
    write_files(project.home, {".condarc": f"channel_alias: {MIRROR}\nproxy_servers:\n  http: {registry.url}\n"})
    project.write("uv.toml", f'[[index]]\nurl = "{MIRROR}/simple"\ndefault = true\n')
    created = project.create(env={"PIP_PROXY": registry.url})
    assert registry.downloads("python-") and registry.downloads(CUBLAS)
    assert all(path.startswith(f"{MIRROR}/") for path in created.requests)


@pytest.mark.slow
def test_uvs_proxy_carries_downloads_too(project, registry):
    del project.variables["PIP_INDEX_URL"]
    project.write("uv.toml", f'index-url = "{MIRROR}/simple"\nhttp-proxy = "{registry.url}"\n')
    project.create()
    assert registry.downloads(CUBLAS)[-1].startswith(f"{MIRROR}/")


@pytest.mark.slow
def test_a_host_that_uvs_settings_keep_from_the_proxy_is_asked_directly(project, registry):
    with Registry() as proxy:
        project.write("uv.toml", f'http-proxy = "{proxy.url}"\nno-proxy = ["127.0.0.1"]\n')
        project.create()
    assert registry.downloads(CUBLAS) and proxy.requests == []


@pytest.mark.skipif(importlib.util.find_spec("socks") is not None, reason="PySocks is installed")
def test_a_socks_proxy_says_what_it_needs(registry):
    with pytest.raises(EnvbuilderError, match="PySocks"):
        web.get(f"{MIRROR}/", Access({"http": registry.url.replace("http:", "socks5:")}), {})
