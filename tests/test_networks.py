"""Mirrors, proxies, certificates and logins, against local servers; and our reading of uv's settings against uv's."""

import contextlib
import os
import random
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import tomlkit
from uv import find_uv_bin

from envbuilder.model.errors import EnvbuilderError, InputError, UnresolvableError
from envbuilder.registry import web
from envbuilder.registry.settings import Access, load_settings
from envbuilder.registry.uv import run_uv
from tests.support.registry import LARGE, PYTHON, Registry
from tests.support.user import clean_variables, mounted
from tests.test_input import mutations

INSTALL = ("install", "--no-verify")
TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def test_offline_works_from_the_cache_alone(locked, registry):
    assert "not in the cache" in locked(*INSTALL, "--offline", status=1).err
    assert registry.requests == []
    locked(*INSTALL)
    registry.requests.clear()
    locked(*INSTALL, "--offline", "--rebuild")
    locked("lock", "--offline", "--upgrade")
    assert registry.requests == []


@pytest.mark.slow
def test_credentials_are_used_and_never_shown(project, registry):
    registry.password = "alice:s3cr@t"
    login = registry.url.replace("://", "://alice:s3cr%40t@")
    for name in ("CONDA_CHANNEL_ALIAS", "PIP_INDEX_URL", "PIP_CONFIG_FILE"):
        del project.variables[name]
    (project.home / ".condarc").write_text(f"channels:\n  - {login}/conda-forge\n")
    (project.home / "pip.conf").write_text(f"[global]\nindex-url = {login}/simple\n")
    project.variables["PIP_CONFIG_FILE"] = str(project.home / "pip.conf")
    said = project("create", "--no-verify", "--json").text + project("export").text
    registry.password = "another:one"
    said += project(
        "create", "--upgrade", "--with", "pandas", status=1, env={"ENVBUILDER_HOME": str(project.home / "new")}
    ).text
    written = b"".join([*project.tree().values(), *project.tree(project.store).values()])
    assert registry.downloads("python-") and registry.downloads(LARGE)
    assert "s3cr" not in said and b"s3cr" not in written


@pytest.mark.slow
def test_uvs_settings_and_a_proxy(project, registry):
    """The mirror's name does not exist, so every request must go through the proxy."""
    for name in ("CONDA_CHANNEL_ALIAS", "PIP_INDEX_URL"):
        del project.variables[name]
    (project.home / ".condarc").write_text(
        f"channel_alias: http://mirror.example.org\nproxy_servers:\n  http: {registry.url}\n"
    )
    project.write("uv.toml", '[[index]]\nurl = "http://mirror.example.org/simple"\ndefault = true\n')
    project("create", "--no-verify", env={"PIP_PROXY": registry.url})
    assert registry.downloads("python-") and registry.downloads(LARGE)
    assert all(path.startswith("http://mirror.example.org/") for path, _ in registry.requests)


@pytest.mark.slow
def test_a_proxy_named_in_uvs_settings(project, registry):
    del project.variables["PIP_INDEX_URL"]
    project.write("uv.toml", f'index-url = "http://mirror.example.org/simple"\nhttp-proxy = "{registry.url}"\n')
    project("create", "--no-verify")
    assert registry.downloads(LARGE)[-1].startswith("http://mirror.example.org/")


@pytest.mark.slow
def test_hosts_that_uvs_settings_keep_from_the_proxy(project, registry):
    proxy = Registry().start()
    project.write("uv.toml", f'http-proxy = "{proxy.url}"\nno-proxy = ["127.0.0.1"]\n')
    project("create", "--no-verify")
    proxy.stop()
    assert registry.downloads(LARGE) and proxy.requests == []


def test_a_socks_proxy_says_what_it_needs(registry):
    if "socks" in sys.modules:
        pytest.skip("PySocks is installed")
    with pytest.raises(EnvbuilderError, match="PySocks"):
        web.get("http://mirror.example.org/", Access({"http": registry.url.replace("http:", "socks5:")}), {})


KEYRING = """#!/bin/sh
for word; do user=$word; done
[ "$1 $user" = "get alice" ] && echo 's3cr@t'
"""


@pytest.mark.parametrize("kept_in", ["token", "variables", "netrc", "uv", "keyring"])
@pytest.mark.slow
def test_downloads_have_the_login_that_uv_has(project, standard_packages, kept_in):
    index = Registry().copy_from(standard_packages).start()
    index.password, url, env = "alice:s3cr@t", f"{index.url}/simple", project.variables
    del env["PIP_INDEX_URL"]
    if kept_in == "token":  # which also wins over .netrc
        index.password, url = "s3cret:", url.replace("://", "://s3cret@")
        (project.home / ".netrc").write_text("machine 127.0.0.1 login bob password stale\n")
    elif kept_in == "variables":
        url = f"our-mirror={url}"
        env |= {"UV_INDEX_OUR_MIRROR_USERNAME": "alice", "UV_INDEX_OUR_MIRROR_PASSWORD": "s3cr@t"}
    elif kept_in == "netrc":
        url = url.replace("://", "://alice@")
        (project.home / ".netrc").write_text("machine 127.0.0.1 login alice password s3cr@t\n")
    elif kept_in == "uv":
        login = [find_uv_bin(), "auth", "login", url, "--username=alice", "--password=s3cr@t"]
        subprocess.run(login, env=env, check=True, capture_output=True)
    else:
        url = url.replace("://", "://alice@")
        (project.home / "keyring").write_text(KEYRING)
        (project.home / "keyring").chmod(0o755)
        env |= {"PIP_KEYRING_PROVIDER": "subprocess", "PATH": f"{project.home}:{env['PATH']}"}
    said = project("create", "--no-verify", env={"UV_DEFAULT_INDEX": url}).text
    index.stop()
    written = b"".join([*project.tree().values(), *project.tree(project.store).values()])
    assert index.downloads(LARGE) and "s3cr" not in said and b"s3cr" not in written


@pytest.fixture
def secure(standard_packages, tmp_path):
    """Starts registries whose certificate comes from ca.pem. One that is `strict` wants client.pem shown."""

    def certificate(name, *options):
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", "-days", "2"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    certificate("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certificate("host", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    (tmp_path / "client.pem").write_text((tmp_path / "host.pem").read_text() + (tmp_path / "host.key").read_text())
    started = []

    def start(strict=False):
        served, context = Registry().copy_from(standard_packages), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "client.pem")
        context.load_verify_locations(tmp_path / "ca.pem")
        context.verify_mode = ssl.CERT_REQUIRED if strict else ssl.CERT_NONE
        served.server.socket = context.wrap_socket(served.server.socket, server_side=True)
        served.url = served.url.replace("http:", "https:")
        started.append(served.start())
        return served

    yield start
    for served in started:
        served.stop()


@pytest.mark.slow
def test_a_companys_own_certificate(new_user, secure, tmp_path):
    user, trust = (
        new_user("company", secure()),
        dict.fromkeys(("PIP_CERT", "CONDA_SSL_VERIFY"), str(tmp_path / "ca.pem")),
    )
    user("lock", "--python", PYTHON, env=trust)
    assert "is not trusted" in user(*INSTALL, status=1).err
    user(*INSTALL, env=trust)


@pytest.mark.slow
def test_a_certificate_in_the_systems_store_needs_no_setting(new_user, secure, tmp_path):
    store = Path("/etc/ssl/certs/ca-certificates.crt")
    if not store.exists() or ssl.get_default_verify_paths().openssl_cafile != "/usr/lib/ssl/cert.pem":
        pytest.skip("this Python does not use Debian's certificate store")
    user = new_user("company", secure())
    user.variables = {name: value for name, value in user.variables.items() if name not in TRUST}
    wrapper = mounted(f'mount --bind "$0/../ca.pem" {store}', tmp_path / "unused")
    user("lock", "--python", PYTHON, wrapper=wrapper)
    assert "is not trusted" in user(*INSTALL, status=1).err
    user(*INSTALL, wrapper=wrapper)


@pytest.mark.slow
def test_an_index_that_wants_a_client_certificate(project, secure, tmp_path):
    index = secure(strict=True)
    project.variables |= {"PIP_INDEX_URL": f"{index.url}/simple", "PIP_CERT": str(tmp_path / "ca.pem")}
    project("lock", status=1, env={"UV_HTTP_RETRIES": "0"})
    project("create", "--no-verify", env={"PIP_CLIENT_CERT": str(tmp_path / "client.pem")})
    assert index.downloads(LARGE)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_what_makes_a_host_trusted(secure, tmp_path, monkeypatch):
    url = secure().url
    for name in TRUST:
        monkeypatch.delenv(name, raising=False)
    for entry in ("127.0.0.1", url.removeprefix("https://"), url, f"{url}/simple", "*"):
        assert web.get(f"{url}/simple/six/", Access(trusted_hosts=[entry]), {}).ok
    for entry in ("127.0.0.1:1", "http://127.0.0.1", "localhost"):
        with pytest.raises(EnvbuilderError, match="is not trusted"):
            web.get(f"{url}/simple/six/", Access(trusted_hosts=[entry]), {})
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert web.get(f"{url}/simple/six/", Access(), {}).ok


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes TOML files and sets variables, in a process that has no other settings."""
    for name in set(os.environ) - set(clean_variables()) - {"ENVBUILDER_HOME"}:
        monkeypatch.delenv(name)
    places = {"HOME": "home", "XDG_CONFIG_HOME": "user", "APPDATA": "user", "PROGRAMDATA": "system"}
    for name, folder in places.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"{tmp_path / 'empty'}:{tmp_path / 'system'}")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    project = tmp_path / "top" / "project"
    project.mkdir(parents=True)

    def write(files, variables=None):
        for name, table in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(tomlkit.dumps(table))
        for name, value in (variables or {}).items():
            monkeypatch.setenv(name, value)
        return project

    return write


def some_settings(chance, base):
    """Files and variables that name many indexes, each at an address of its own, and always a default one."""
    addresses = (f"{base}/{number}/simple" for number in range(999))

    def some(*choices):
        return {key: make() for key, make in choices if chance.random() < 0.4}

    def index():
        flag = (chance.choice(["default", "explicit"]), lambda: True)
        return {"url": next(addresses)} | some(("name", lambda: chance.choice("abcdefgh"))) | some(flag)

    def table():
        made = some(
            ("index-url", lambda: next(addresses)),
            ("extra-index-url", lambda: [next(addresses), next(addresses)]),
            ("index", lambda: [index(), {"url": next(addresses)}]),
        )
        for entry in made.get("index", ()):
            entry |= {"name": "named"} if "explicit" in entry and "name" not in entry else {}
        return made

    def settings():
        return table() | some(("pip", table))

    def pyproject(name, **more):
        return {"project": {"name": name, "version": "0"}} | some(("tool", lambda: {"uv": settings() | more}))

    files = some(
        ("top/project/uv.toml", settings),
        ("top/project/pyproject.toml", lambda: pyproject("member")),
        ("top/uv.toml", settings),
        ("top/pyproject.toml", lambda: pyproject("top", **some(("workspace", lambda: {"members": ["pro*"]})))),
        ("user/uv/uv.toml", settings),
    )
    if "top/project/pyproject.toml" not in files:
        files.get("top/pyproject.toml", {}).get("tool", {}).get("uv", {}).pop("workspace", None)
    files["system/uv/uv.toml"] = {"index-url": next(addresses), "index": [{"name": "last", "url": next(addresses)}]}
    proxy = {"url": next(addresses), "proxy-for": "last", "artifact-base-url": f"{base}/proxied/"}
    files["system/uv/uv.toml"]["index"][0]["artifact-base-url"] = f"{base}/files/"
    files["system/uv/uv.toml"] |= some(("proxy-index", lambda: [proxy]))
    return files, some(
        ("UV_INDEX", lambda: f"{next(addresses)} {chance.choice(['', 'a=', 'my.b='])}{next(addresses)}"),
        ("UV_EXTRA_INDEX_URL", lambda: f"{next(addresses)} {next(addresses)}"),
        (chance.choice(["UV_INDEX_URL", "UV_DEFAULT_INDEX"]), lambda: next(addresses)),
        ("UV_NO_CONFIG", lambda: "0"),
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_same_indexes_are_asked_in_the_same_order_as_by_uv(configure, registry, seed):
    project = configure(*some_settings(random.Random(seed), registry.url))
    command = ["pip", "compile", "-", f"--python={sys.executable}"]
    stock = subprocess.run(
        [find_uv_bin(), *command], input="absent", cwd=project, capture_output=True, text=True, check=False
    )
    assert "was not found" in " ".join(stock.stderr.split()), stock.stderr
    theirs, registry.requests[:] = [path for path, _ in registry.requests], []
    with pytest.raises(UnresolvableError):
        run_uv(command, load_settings(project), feed="absent")
    assert [path for path, _ in registry.requests] == theirs != []


def test_paths_count_from_the_file_and_a_flat_index_is_a_folder_of_wheels(configure, tmp_path):
    flat = {"url": "../flat", "format": "flat", "default": True}
    settings = load_settings(configure({"top/uv.toml": {"find-links": ["wheels"], "index": [flat]}}))
    assert settings.find_links == [(tmp_path / "flat").as_uri(), (tmp_path / "top/wheels").as_uri()]
    assert (settings.index, settings.no_index) == (None, True)


def test_a_default_index_that_is_never_searched_still_switches_pypi_off(configure):
    indexes = [{"url": "http://a.example.org"}, {"name": "b", "url": "http://b.example.org"}]
    indexes[1] |= {"default": True, "explicit": True}
    settings = load_settings(configure({"top/uv.toml": {"index": indexes}}))
    assert settings.registries() == [settings.index] == ["http://a.example.org"]


def test_a_proxy_for_uvs_built_in_index_takes_its_place(configure):
    variables = {"UV_PROXY_INDEX": "ours=http://proxy.example.org/simple", "UV_INDEX_OURS_USERNAME": "token"}
    variables["UV_PROXY_INDEX_OURS_PROXY_FOR"] = "https://public.example.org/simple"
    assert load_settings(configure({}, variables)).index == "http://token@proxy.example.org/simple"


def test_uvs_settings_of_the_wrong_shape_name_the_line(configure):
    chance, refused = random.Random(0), 0
    keys = ["index", "proxy-index", "index-url", "extra-index-url", "find-links", "no-index", "offline", "no-proxy"]
    keys += ["index-strategy", "allow-insecure-host", "http-proxy", "keyring-provider", "pip"]
    values = ["", "text", "\\1", 3, True, [], ["text"], [3], {}, {"url": "text"}, [{}], [{"url": 3}]]
    values += [[{"url": "text", key: value}] for key in ("name", "default", "format", "proxy-for") for value in (3, [])]
    for _ in range(400):
        table = {key: chance.choice(values) for key in chance.sample(keys, 2)}
        try:
            settings = load_settings(configure({"top/uv.toml": chance.choice([table, {"pip": table}])}))
        except InputError as error:
            assert "uv.toml:" in str(error) and "must be" in str(error) and str(error).split("uv.toml:")[1][0].isdigit()
            refused += 1
        else:
            texts = [*settings.registries(), *settings.pypi.trusted_hosts, *settings.pypi.environment().values()]
            assert all(isinstance(text, str) for text in texts)
    assert 100 < refused < 390


SETTINGS_FILES = {
    "CONDARC": "channel_alias: http://u:p@a.example.org:81\nchannels: [http://b.example.org/c]\nssl_verify: ~/ca\n"
    "custom_channels: {d: /srv/d}\nmirrored_channels:\n  e: [http://e.example.org]\nproxy_servers: {http: p}\n",
    "PIP_CONFIG_FILE": "[global]\nindex-url = http://u:p@a.example.org:81/simple\nfind-links = ~/a\n  /b\ncert = ~/ca\n",
    "UV_CONFIG_FILE": 'find-links = ["a"]\n[[index]]\nname = "n"\nurl = "http://u:p@a.example.org:81"\ndefault = true\n',
}


@pytest.mark.parametrize("variable", SETTINGS_FILES)
def test_a_settings_file_gives_addresses_or_our_own_error(configure, tmp_path, variable):
    project, read = configure({}, {variable: str(tmp_path / "settings")}), 0
    for text in mutations(SETTINGS_FILES[variable], 300):
        (tmp_path / "settings").write_text(text, encoding="utf-8")
        with contextlib.suppress(InputError):
            settings = load_settings(project)
            urls = [*settings.registries(), *settings.channel_urls.values(), settings.channel_alias or "file:"]
            read += all(urlsplit(url).port != 0 for url in urls)
    assert read > 20


def test_a_password_that_spoils_its_address_is_not_shown(configure):
    with pytest.raises(InputError, match="pip's settings") as caught:
        load_settings(configure({}, {"PIP_INDEX_URL": "https://alice:s3cr/et@example.org/simple"}))
    assert "s3cr" not in str(caught.value) and "%2F" in caught.value.hint
