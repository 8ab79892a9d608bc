"""The user's conda, pip and uv settings give addresses, or an error that says where they are wrong."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.model.errors import InputError
from envbuilder.registry.configuration import load_settings
from tests.support.properties import damaged
from tests.support.settings import configured

KEYS = ["index", "proxy-index", "index-url", "extra-index-url", "find-links", "no-index", "offline", "no-proxy"]
KEYS += ["index-strategy", "allow-insecure-host", "http-proxy", "keyring-provider", "pip"]
VALUES = ["", "text", "\\1", 3, True, [], ["text"], [3], {}, {"url": "text"}, [{}], [{"url": 3}]]
VALUES += [[{"url": "text", key: value}] for key in ("name", "default", "format", "proxy-for") for value in (3, [])]
_tables = st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), min_size=1, max_size=2)
uv_tables = _tables | st.fixed_dictionaries({"pip": _tables})

SETTINGS_FILES = {
    "CONDARC": "channel_alias: http://u:p@a.example.org:81\nchannels: [http://b.example.org/c]\nssl_verify: ~/ca\n"
    "custom_channels: {d: /srv/d}\nmirrored_channels:\n  e: [http://e.example.org]\nproxy_servers: {http: p}\n",
    "PIP_CONFIG_FILE": "[global]\nindex-url = http://u:p@a.example.org:81/simple\nfind-links = ~/a\n  /b\ncert = ~/ca\n",
    "UV_CONFIG_FILE": 'find-links = ["a"]\n[[index]]\nname = "n"\nurl = "http://u:p@a.example.org:81"\ndefault = true\n',
}


def settings_from(files, variables=None):
    with configured(files, variables) as project:
        return load_settings(project)


def addresses_in(variable, text):
    """Every address that envbuilder takes from the settings file that `variable` names."""
    Path("settings").write_text(text, encoding="utf-8")
    settings = settings_from({}, {variable: str(Path("settings").absolute())})
    return [*settings.registries(), *settings.channel_urls.values(), *filter(None, [settings.channel_alias])]


def test_paths_count_from_the_file_and_a_flat_index_is_a_folder_of_wheels():
    flat = {"url": "../flat", "format": "flat", "default": True}
    with configured({"top/uv.toml": {"find-links": ["wheels"], "index": [flat]}}) as project:
        settings, top = load_settings(project), project.parent
    assert settings.find_links == [top.with_name("flat").as_uri(), (top / "wheels").as_uri()]
    assert (settings.index, settings.no_index) == (None, True)


def test_a_default_index_that_is_never_searched_still_switches_pypi_off():
    unsearched = {"name": "b", "url": "http://b.example.org", "default": True, "explicit": True}
    settings = settings_from({"top/uv.toml": {"index": [{"url": "http://a.example.org"}, unsearched]}})
    assert settings.registries() == [settings.index] == ["http://a.example.org"]


def test_a_proxy_for_uvs_built_in_index_takes_its_place():
    variables = {"UV_PROXY_INDEX": "ours=http://proxy.example.org/simple", "UV_INDEX_OURS_USERNAME": "token"}
    variables["UV_PROXY_INDEX_OURS_PROXY_FOR"] = "https://public.example.org/simple"
    assert settings_from({}, variables).index == "http://token@proxy.example.org/simple"


@pytest.mark.parametrize("table", [{"index-url": 3}, {"index": [{"url": 3}]}, {"pip": {"find-links": [3]}}])
def test_a_uv_setting_of_the_wrong_shape_is_refused(table):
    with pytest.raises(InputError, match=r"uv\.toml:\d"):
        settings_from({"top/uv.toml": table})


@given(uv_tables)
def test_uvs_settings_of_any_shape_give_text_or_name_the_line(table):
    try:
        settings = settings_from({"top/uv.toml": table})
    except InputError as error:
        assert re.search(r"uv\.toml:\d", str(error))
    else:
        texts = [*settings.registries(), *settings.pypi.trusted_hosts, *settings.pypi.environment().values()]
        assert all(isinstance(text, str) for text in texts)


@pytest.mark.parametrize("variable", SETTINGS_FILES)
def test_a_settings_file_gives_its_address(variable):
    assert ("a.example.org", 81) in [
        (urlsplit(url).hostname, urlsplit(url).port) for url in addresses_in(variable, SETTINGS_FILES[variable])
    ]


@pytest.mark.parametrize("variable", SETTINGS_FILES)
@given(data=st.data())
def test_a_damaged_settings_file_gives_usable_addresses_or_our_own_error(variable, data):
    try:
        addresses = addresses_in(variable, data.draw(damaged(SETTINGS_FILES[variable])))
    except InputError as error:
        assert str(error)
    else:
        assert all("://" in url and urlsplit(url).port != 0 for url in addresses)  # a port that is no number raises


def test_a_password_that_spoils_its_address_is_not_shown():
    with pytest.raises(InputError, match="pip") as caught:
        settings_from({}, {"PIP_INDEX_URL": "https://alice:s3cr/et@example.org/simple"})
    assert "s3cr" not in str(caught.value) and "%2F" in caught.value.hint
