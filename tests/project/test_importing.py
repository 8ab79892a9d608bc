"""Bringing an environment.yml or a requirements file into the manifest."""

import pytest

from tests.support.files import write_files
from tests.support.user import MANIFEST

CONDA = "[python=3.9, cudatoolkit=10.0, tensorflow-gpu=1.15, ffmpeg=6.1=h123_0, pip, {pip: [-r more.txt, nvidia-cudnn-cu11]}]"
OLD_PROJECT = {
    "environment.yml": f"name: old\nchannels: [defaults]\ndependencies: {CONDA}\nvariables: {{A: 1.10}}\n",
    "more.txt": "pandas>=1  # tables\nKeras==2.2.4\n--extra-index-url https://u:p@example.org\n",
}
CONSTRAINED_PROJECT = {
    "r.txt": "pandas[xml]>=1\npandas!=1.1\nsix\nlib @ file:///b/lib-1.2-py3-none-any.whl\n-c c.txt",
    "c.txt": "pandas<2\nsix<2; os_name == 'nt'\nprotobuf<4",
}


@pytest.fixture
def imported(cli, tmp_path):
    write_files(tmp_path, OLD_PROJECT)
    return cli("init", "--from", "environment.yml", "--offline")


@pytest.fixture
def constrained(cli, tmp_path):
    write_files(tmp_path, CONSTRAINED_PROJECT)
    return cli("init", "--from", "r.txt", "--offline")


def test_each_stale_pin_that_is_replaced_is_named(imported):
    assert "cudatoolkit=10.0, nvidia-cudnn-cu11" in imported.said


def test_the_rest_reaches_the_manifest(imported, tmp_path):
    rest = 'python = "3.7"\nconda = ["ffmpeg=6.1"]\npip = ["pandas>=1", "Keras==2.2.4"]\n\n[environments.tf-gpu.variables]\nA = "1.10"\n'
    assert (tmp_path / MANIFEST).read_text().endswith(rest)


def test_an_indexs_login_is_neither_shown_nor_kept(imported, tmp_path):
    assert "u:p" not in imported.text + (tmp_path / MANIFEST).read_text()


def test_importing_again_changes_nothing(imported, cli):
    assert cli("init", "--from", "environment.yml", "--offline", "--json").json["files"] == []


def test_the_imported_release_steers_the_plan(imported, cli):
    assert cli("plan", "--gpu", "T4", "--json").pins["tensorflow"] == "1.15.5"


def test_constraints_narrow_the_packages_that_they_name(constrained, tmp_path):
    expected = 'pip = ["pandas[xml]!=1.1,<2,>=1", "six", "six<2; os_name == \\"nt\\"", "lib==1.2"]'
    assert expected in (tmp_path / MANIFEST).read_text()


def test_a_constraint_that_cannot_be_kept_is_named(constrained):
    assert "protobuf<4" in constrained.out


def test_a_file_that_includes_itself_is_refused(cli, tmp_path):
    write_files(tmp_path, {"r.txt": "-r r.txt\n"})
    refused = cli("init", "--from", "r.txt", "--json", status=2)
    assert refused.code == "bad-input" and "itself" in refused.error
