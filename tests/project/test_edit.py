"""The manifest is edited, never rewritten, and says afterwards what the edit meant."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envbuilder
from envbuilder.model.requirements import parse_conda, parse_pip
from envbuilder.project.edit import ManifestEditor
from envbuilder.project.manifest import find_manifest
from tests.support.properties import awkward_text

PYPROJECT = '[project]\nname = "x"\ndescription = "10\u00a0GB"\n\n[tool.envbuilder.environments.tf-gpu]\n'
PYPROJECT += 'pip = ["six"]\u00a0# caf\u00e9\u00a0\n'
SAVED = {
    "utf-8": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: b"\xff\xfe" + text.replace("\n", "\r\n").encode("utf-16-le"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "scattered nested array": lambda text: "\n".join([OVERRIDE.format(1), text, OVERRIDE.format(2)]).encode(),
    "scattered array": lambda text: f"[[other]]\na = 1\n\n{text}\n[[other]]\na = 2\n".encode(),
}
OVERRIDE = "[[tool.mypy.overrides]]\na = {}\n"
TABLES = ["[project]\nname = 'x'\n", "[tool.ruff]\na = 1\n", "[tool.ruff.lint]\nb = 2\n", "[tool.mypy]\nc = 3\n"]
TABLES += [f"[[{name}]]\nd = {number}\n" for name in ("tool.mypy.overrides", "other") for number in (4, 5)]
TABLES += ["[tool.envbuilder]\nversion = 1\n", '[tool.envbuilder.environments.tf-gpu]\npip = ["six"]\n']

PIP = ["pandas>=2", "Scikit_Learn[all]", "six; os_name == 'nt'", 'tqdm; os_name != "nt"', "-e .", "./a b"]
PIP += ["lib @ git+https://example.org/lib@v1#subdirectory=a"]
BEGINNINGS = [
    "",
    "# mine\u00a0\n",
    "[Environments.other]\r\nPython = 3.10  # ours\r\n",
    "environments = { other = {} }\n",
]


@pytest.mark.parametrize("form", SAVED)
def test_with_nothing_to_change_nothing_is_written(cli, tmp_path, form):
    (tmp_path / "pyproject.toml").write_bytes(SAVED[form](PYPROJECT))
    cli("init")
    assert (tmp_path / "pyproject.toml").read_bytes() == SAVED[form](PYPROJECT)


@pytest.mark.parametrize("form", SAVED)
def test_only_the_change_is_written(cli, tmp_path, form):
    (tmp_path / "pyproject.toml").write_bytes(SAVED[form](PYPROJECT))
    cli("init", "--with", "pandas")
    assert (tmp_path / "pyproject.toml").read_bytes() == SAVED[form](PYPROJECT.replace('"six"', '"six", "pandas"'))


def test_a_legacy_encoding_is_read(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(PYPROJECT.encode("cp1252"))
    assert str(tmp_path / "pyproject.toml") not in cli("init", "--json").json["files"]


def test_a_legacy_encoding_is_never_written_back(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(PYPROJECT.encode("cp1252"))
    refused = cli("init", "--with", "pandas", "--json", status=2)
    assert refused.code == "bad-encoding" and "pyproject.toml:3:" in refused.error
    assert (tmp_path / "pyproject.toml").read_bytes() == PYPROJECT.encode("cp1252")


@given(st.permutations(TABLES).map("\n".join))
def test_other_tables_stay_where_they_are_in_any_order(text):
    Path("pyproject.toml").write_bytes(text.encode())
    editor = ManifestEditor(find_manifest())
    editor.add_packages("tf-gpu", "pip", [parse_pip("pandas")])
    assert editor.result().text == text.replace('"six"', '"six", "pandas"')


@given(
    beginning=st.sampled_from(BEGINNINGS),
    name=st.sampled_from(["tf-gpu", "other", "a.b", "2"]),
    python=st.sampled_from([(3, 9), (3, 10)]),
    pip=st.lists(st.sampled_from(PIP).map(parse_pip), unique=True, max_size=3),
    conda=st.lists(st.sampled_from(["ffmpeg=6.1=h*", "bioconda::samtools >=1"]).map(parse_conda), unique=True),
    variables=st.dictionaries(st.sampled_from(["A", "a", "_B1"]), awkward_text() | st.text("\r\x7f a1.")),
    driver=st.sampled_from(["470.10", "535.104.05"]),
)
def test_what_is_saved_through_the_editor_is_read_back(beginning, name, python, pip, conda, variables, driver):
    Path("envbuilder.toml").write_bytes(beginning.encode())
    machine, editor = envbuilder.describe(["7.5"], driver, "linux"), ManifestEditor(find_manifest())
    editor.set(name, python="{}.{}".format(*python))
    editor.add_packages(name, "pip", pip)
    editor.add_packages(name, "conda", conda)
    editor.set_variables(name, variables)
    editor.use_targets(name, [editor.add_target("node", machine)], besides=[])
    editor.result().save()

    read = find_manifest().spec(name)
    assert (read.constraints.python, list(read.pip), list(read.conda), read.variables) == (
        python,
        pip,
        conda,
        variables,
    )
    assert [(found.driver, found.gpus[0].capability) for found in read.targets.values()] == [(machine.driver, (7, 5))]
