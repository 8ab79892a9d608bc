"""No form of credential reaches a lock, an export, a bundle or a message."""

import random
import re
from urllib.parse import quote

import pytest

from envbuilder.model.errors import CredentialError
from envbuilder.model.redact import Address, direct_url, holds_credential, public_url, redact
from envbuilder.model.requirements import parse_pip
from envbuilder.project.manifest import check_channel
from envbuilder.registry.settings import channel_name
from tests.support.release import RELEASE_1, thaw


def some_secret(chance):
    return "SEC" + "".join(chance.choices("'\"!$&()*+,;=:@%[]<>{}|\\^`~/?#a1", k=chance.randint(1, 4))) + "RET"


def test_no_password_survives():
    chance = random.Random(0)
    for _ in range(1000):
        secret = some_secret(chance)
        url = f"https://alice:{chance.choice([secret, quote(secret, safe='')])}@example.org:8443/a/b.whl"
        for text in (url, f"failed ({url}), twice", f'["{url}","{url}"]', f"for '{url}'."):
            assert "SEC" not in redact(text) and "RET" not in redact(text) and "example.org" in redact(text), text
        assert holds_credential(url)
        if not re.search("@.*[/?#]", secret):  # with both, the address names another host, and no lock comes of it
            assert public_url(url) == "https://example.org:8443/a/b.whl"


def test_an_address_is_its_parts_joined():
    chance = random.Random(1)
    for _ in range(1000):
        url = "https://" + "".join(chance.choices("ab:@/?#.1[]", k=chance.randint(0, 12)))
        assert str(Address.parse(url)) == url


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/t/SECRET/c",
        "https://example.org/conda/t/SECRET/c",
        "https://example.org/a/b/c/t/SECRET",
        "https://SECRET@example.org",
        "https://example.org/c?sv=1&sig=SECRET",
        "https://example.org/c?X-Amz-Security-Token=SECRET",
    ],
)
def test_a_channels_token_is_found_anywhere(url):
    assert "SECRET" not in redact(f"see {url}.") + public_url(url, is_conda=True) + channel_name(url)
    with pytest.raises(CredentialError):
        check_channel(url)


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/packages/source/t/tqdm/tqdm-4.tar.gz",
        "https://example.org:8443/a@1.zip?ref=v1#subdirectory=b",
        "https://example.org/a.zip?author=bob&keyword=x",
        "git+ssh://git@example.org/lib@v1",
        "git+ssh://alice@example.org/lib@v1",
    ],
)
def test_what_only_looks_like_a_credential_stays(url):
    assert direct_url(url) == url == parse_pip(f"lib @ {url}").url


def test_awkward_logins_are_used_and_written_nowhere(project, registry):
    registry.password = "alice:s3'cr(t)"
    login = registry.url.replace("://", "://alice:s3'cr(t)@")
    project.variables |= {"PIP_INDEX_URL": f"{login}/simple", "CONDA_CHANNEL_ALIAS": f"{login}/conda/t/s3-token"}
    said = "".join(project(*command).text for command in (["create", "--no-verify"], ["export"], ["bundle"]))
    assert all("/conda/t/s3-token/" in path for path in registry.downloads("python-")) and registry.downloads("python-")
    written = b"".join([*project.tree().values(), *project.tree(project.store / "envs").values()])
    for secret in ("s3'cr", "s3%27cr", "s3-token"):
        assert secret not in said and secret.encode() not in written


def test_a_lock_that_already_holds_a_credential_is_not_bundled(user, tmp_path):
    thaw(RELEASE_1, tmp_path / "old")
    lock = (tmp_path / "old/verified/locks/tf-gpu/conda-lock.yml").read_text().partition("\n")[2]
    user.write("locks/tf-gpu/conda-lock.yml", lock.replace("${ENVBUILDER_PYPI_FILES}", "https://a:b'c@example.org"))
    assert user("bundle", "--json", status=2).json["code"] == "credential-in-address"


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/a.whl?from=https://cdn.example.org/x&token=SECRET",
        "https://example.org/a.whl#sha256=1&token=SECRET",
        "https://example.org/proxy/https://alice:SECRET@example.org/a.whl",
    ],
)
def test_a_credential_is_found_in_any_part_of_an_address(url):
    assert holds_credential(url) and "SECRET" not in redact(f"failed: {url}")


def test_an_indexs_token_deep_in_its_path_is_written_nowhere(project, registry):
    serve = registry.content

    def content_behind_the_token(path):
        data = serve(path.replace("/pypi/t/SECRET", ""))
        return data.replace(b'href="/', b'href="/pypi/t/SECRET/') if data and "/simple/" in path else data

    registry.content = content_behind_the_token
    project.variables["PIP_INDEX_URL"] = f"{registry.url}/pypi/t/SECRET/simple"
    for command in (["create", "--no-verify"], ["export"], ["bundle"]):
        project(*command)
    assert "/t/SECRET/" in registry.downloads("six")[0] and b"SECRET" not in b"".join(project.tree().values())
