"""A wrong manifest is refused with its line and the way out."""

import pytest

from tests.support.samples import MANIFEST


@pytest.mark.parametrize(
    ("old", "new", "line", "code", "named"),
    [
        ("python =", "pyhton =", 5, "bad-input", "'python'"),
        ('"470.10"', "470.82.01", 12, "bad-input", "quotes"),
        ('"470.10"', '"12.2"', 12, "bad-input", "12.2"),
        ("Tesla K80", "Tesla K81", 11, "bad-input", "Tesla K81"),
        ("conda =", "<<<<<<< HEAD\nconda =", 7, "merge-conflict", "conflict"),
        ("pandas>=2", "tensorflow-cpu", 6, "bad-input", "--tf"),
        ("pandas>=2", "x @ https://a:b@example.org/x.whl", 6, "credential-in-address", ".netrc"),
        ("pandas>=2", "a\\n--index-url x", 6, "bad-input", "--index-url x"),
        ('"ffmpeg"', '"--override"', 7, "bad-input", "--override"),
        ("{ A =", '{ "A B" =', 8, "bad-input", "'A B'"),
        ('conda = ["ffmpeg"]', 'targets = ["odl"]', 7, "bad-input", "'old'"),
        ("version = 1", "version = 3", 1, "format-unsupported", "format 3"),
        ("[environments.tf-gpu]", '[environments."$(id)"]', 3, "bad-input", "$(id)"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_line(cli, tmp_path, old, new, line, code, named):
    (tmp_path / "envbuilder.toml").write_text(MANIFEST.replace(old, new), encoding="utf-8")
    refused = cli("lock", "--check", "--json", status=2)
    assert refused.code == code and f"envbuilder.toml:{line}: " in refused.error and named in refused.error
