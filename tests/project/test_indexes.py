"""What the manifest may say of named indexes."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest

from envbuilder.locking.inputs import inputs_hash
from envbuilder.model.errors import CredentialError, InputError
from envbuilder.project.manifest import parse_manifest
from envbuilder.project.userfile import UserFile
from envbuilder.registry.uv import pytorch_index_url

INNER = 'inner = "https://example.org/simple/"'


def spec_of(indexes, ties="{}"):
    text = f"[indexes]\n{indexes}\n[environments.main]\nindex = {ties}\n"
    return parse_manifest(text, UserFile(Path("envbuilder.toml"))).spec("main")


def test_ties_are_read_by_normalised_name_and_pytorchs_index_needs_no_address():
    named = spec_of(INNER, '{ My_Lib = "inner", xformers = "pytorch/cu126" }').indexes
    assert named == ({"my-lib": "inner", "xformers": "pytorch/cu126"}, {"inner": "https://example.org/simple"})


def test_an_index_that_an_environment_does_not_use_is_none_of_its_inputs():
    hashes = [inputs_hash(spec_of(*given), Path()) for given in ([""], [INNER], [INNER, '{ a = "inner" }'])]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize("address", ["me:s3cret@example.org/a", "example.org/a?token=s3cret", "example.org/t/s3cret/a"])
def test_a_credential_is_refused_and_not_repeated(address):
    with pytest.raises(CredentialError) as refused:
        spec_of(f'inner = "https://{address}"')
    assert "s3cret" not in str(refused.value) and "UV_INDEX_INNER_PASSWORD" in refused.value.hint


@pytest.mark.parametrize(
    ("indexes", "ties", "line", "hint"),
    [
        (INNER, '{ a = "iner" }', 4, "did you mean 'inner'"),
        (INNER, '{ a = "inner/../up" }', 4, "[indexes]"),
        (INNER, '{ a = "https://example.org/simple" }', 4, "[indexes]"),
        (INNER, '{ a = "pytorch" }', 4, "pytorch/cu126"),
        (INNER, '{ "a>=2" = "inner" }', 4, "versions"),
        (INNER, '{ torch = "pytorch/cu126" }', 4, "+cu126"),
        (INNER, '{ nvidia-cudnn-cu12 = "inner" }', 4, "mirror"),
        ('inner = "./wheels"', "{}", 2, "ENVBUILDER_INDEX_INNER"),
        ('inner = "https://example.org/a --pre"', "{}", 2, "example.org"),
        ('"in ner" = "https://example.org"', "{}", 2, "letters"),
    ],
)
def test_a_mistake_is_named_with_its_line(indexes, ties, line, hint):
    with pytest.raises(InputError, match=f"toml:{line}: ") as refused:
        spec_of(indexes, ties)
    assert hint in refused.value.hint


def test_uvs_program_holds_the_address_of_pytorchs_index():
    address = urlsplit(pytorch_index_url())  # which is only read, and never asked
    assert (address.scheme, address.path) == ("https", "/whl") and "pytorch" in address.hostname
