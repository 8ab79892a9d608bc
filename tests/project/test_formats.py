"""Each format of dependency file is read, as people save it, or refused with its format and line."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.model.errors import EnvbuilderError
from envbuilder.model.specifiers import satisfies
from envbuilder.project.conversion.frameworks import needed_frameworks
from envbuilder.project.conversion.packages import sort_packages
from envbuilder.project.conversion.stack import draft_with_stack
from envbuilder.project.importers.formats import read_dependency_file
from envbuilder.project.importers.poetry import parse_constraint
from envbuilder.system.textio import decode
from tests.support.files import write_files
from tests.support.projects import CHANNEL, SAMPLES, import_here
from tests.support.properties import damaged, share_of_examples

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "no last line end": lambda text: text.rstrip().encode(),
}


def read(name, text, platform="linux-64"):
    return read_dependency_file(Path(name), text, Path(), platform)


def lines(name, text, **others):
    write_files(Path(), others)
    return [requirement.text for requirement in read(name, text).pip]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_gives_its_release_its_python_and_its_packages(name):
    imported = import_here({f"old/{name}": SAMPLES[name]})
    assert (imported["tensorflow"], imported["python"]) == ("2.10.1", None if name == "requirements.txt" else "3.9")
    of_included_extra = ["matplotlib"] if name == "pyproject.toml" else []
    assert [line.partition(">")[0] for line in imported["pip"]] == ["pandas", *of_included_extra]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_is_recognised_under_the_name_of_a_requirements_file(name):
    assert read("requirements.txt", SAMPLES[name]).format == read(name, SAMPLES[name]).format


@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_is_read_as_people_save_it(name):
    as_saved = {form: read(name, decode(save(SAMPLES[name]), name)) for form, save in SAVED.items()}
    assert as_saved == dict.fromkeys(SAVED, read(name, SAMPLES[name]))


@share_of_examples(5)
@given(data=st.data())
def test_a_damaged_file_is_converted_or_refused_with_its_name_and_format(data):
    name = data.draw(st.sampled_from(list(SAMPLES)))
    try:
        imported = read(name, data.draw(damaged(SAMPLES[name])))
    except EnvbuilderError as error:
        assert name in str(error) and "read as" in str(error)
    else:
        draft = draft_with_stack(imported, "linux-64", needed_frameworks(imported, "linux-64"))
        sort_packages(imported, draft, overridden=())
        assert "tensorflow" not in [requirement.name for requirement in (*draft.pip, *draft.conda, *draft.preferred)]


@pytest.mark.parametrize(
    ("name", "text", "line", "title"),
    [
        ("requirements.txt", "six\npandas=>1\n", 2, "a requirements file"),
        ("environment.yml", "dependencies:\n- six\n- pip:\n  - six\n  - a b\n", 5, "a conda environment file"),
        ("list.txt", "@EXPLICIT\nhttps://example.org/six\n", 2, "a list of conda's packages"),
        ("pyproject.toml", '[project]\ndependencies = [\n  "six",\n  "a b",\n]\n', 4, "a pyproject.toml"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nsix = "*"\npandas = "new"\n', 3, "a pyproject.toml"),
        ("pyproject.toml", '[project]\ndynamic = ["dependencies"]\n', 2, "a pyproject.toml"),
        ("pyproject.toml", '[project]\nrequires-python = "three"\n', 2, "a pyproject.toml"),
        ("setup.py", "import os\nsetup(\n  install_requires=os.listdir())\n", 3, "a setup.py"),
        ("setup.py", "a = ['six']\nif x:\n  a += ['b']\nsetup(install_requires=a)\n", 3, "a setup.py"),
        ("setup.py", "\nprint 'old'\n", 2, "a setup.py"),
        ("setup.cfg", "[options]\nwhat\n", 2, "a setup.cfg"),
        ("Pipfile", "[packages]\nsix = true\n", 2, "a Pipfile"),
        ("uv.lock", "\nversion = 2\n", 2, "uv's lock"),
        ("poetry.lock", "[[package]]\n<<<<<<< ours\n", 2, "Poetry's lock"),
        ("pixi.lock", "version: 3\n", 1, "pixi's lock"),
        ("Dockerfile", "ARG TAG\nFROM tensorflow/tensorflow:$TAG\n", 2, "a Dockerfile"),
        ("Dockerfile", "FROM a\nRUN pip install -r /gone.txt\n", 2, "a Dockerfile"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line_and_format_and_nothing_is_written(cli, name, text, line, title):
    write_files(Path(), {name: text})
    refused = cli("init", "--from", name, "--json", status=2)
    assert f"{name}:{line}:" in refused.error and f"read as {title}" in refused.error
    assert [path.name for path in Path().iterdir()] == [name]


def test_an_empty_file_is_called_so():
    assert "asks for no package" in import_here({"r.txt": "\n"}).notes


# Requirements files and conda's


def test_a_file_that_includes_itself_is_refused(cli):
    write_files(Path(), {"r.txt": "-r r.txt\n"})
    refused = cli("init", "--from", "r.txt", "--json", status=2)
    assert refused.code == "bad-input" and "itself" in refused.error


def test_local_paths_count_from_the_project():
    assert lines("sub/r.txt", "-e ../lib[x]\n./own\n") == ["-e ./lib[x]", "./sub/own"]


def test_an_egg_names_its_address():
    assert lines("r.txt", "-e git+https://example.org/r@v1#egg=own") == ["own @ git+https://example.org/r@v1"]


@pytest.mark.parametrize(("platform", "names"), [("linux-64", ["a", "c", "e"]), ("win-64", ["b", "c", "d", "e"])])
def test_selectors_choose_the_lines_of_the_system(platform, names):
    text = "dependencies:\n- a # [linux or osx]\n- b # [not unix]\n- c\n- sel(win): d\n- e # [see notes]\n"
    assert [each.name for each in read("environment.yml", text, platform).conda] == names


def test_condas_longer_forms_are_read():
    text = "dependencies:\n- conda-forge/linux-64::a=1\n- b[version='>=2']\n"
    assert [each.text for each in read("environment.yml", text).conda] == ["conda-forge::a=1", "b >=2"]


# pyproject.toml, and the locks beside it


@pytest.mark.parametrize(
    ("constraint", "specifier"),
    [
        *(("^1.2.3", ">=1.2.3,<2"), ("^0.2.3", ">=0.2.3,<0.3"), ("^0.0.3", ">=0.0.3,<0.0.4"), ("^0.0", ">=0.0,<0.1")),
        *(("~1.2.3", ">=1.2.3,<1.3"), ("~1", ">=1,<2"), ("1.2.*", "==1.2.*"), ("*", ""), (">= 1.2 < 2", ">=1.2,<2")),
        ("^1.2 || ^2.0", ">=1.2,<3"),
    ],
)
def test_poetrys_constraint_becomes_pips(constraint, specifier):
    assert parse_constraint(constraint) == specifier


VERSIONS = st.tuples(*[st.integers(0, 2)] * 3)


@given(start=VERSIONS, other=VERSIONS)
def test_a_caret_allows_later_versions_that_keep_the_first_part_that_is_not_zero(start, other):
    kept = next((index for index, part in enumerate(start) if part), 2) + 1
    is_allowed = satisfies("{}.{}.{}".format(*other), parse_constraint("^{}.{}.{}".format(*start)))
    assert is_allowed == (other >= start and other[:kept] == start[:kept])


def test_poetrys_tables_give_addresses_extras_and_markers():
    text = """[tool.poetry.dependencies]
a = {git = "git@example.org:o/a.git", tag = "v1"}
b = {path = "libs/b", develop = true}
c = {version = "1.0", extras = ["x"], python = "<3.9"}
d = {version = "*", optional = true}
"""
    expected = ["a @ git+ssh://git@example.org/o/a.git@v1", "-e ./libs/b", 'c[x]==1.0; python_version < "3.9"']
    assert lines("pyproject.toml", text) == expected


def test_uvs_sources_replace_the_index():
    text = """[project]
dependencies = ["a", "b"]
[tool.uv]
workspace = {members = ["libs/*"]}
sources = {a = {git = "https://example.org/a", rev = "v1"}, b = {workspace = true}}
"""
    member = {"libs/one/pyproject.toml": '[project]\nname = "b"\n'}
    assert lines("pyproject.toml", text, **member) == ["a @ git+https://example.org/a@v1", "-e ./libs/one"]


def test_dynamic_dependencies_come_from_their_file():
    text = '[project]\ndynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies = {file = ["r.txt"]}\n'
    assert lines("pyproject.toml", text, **{"r.txt": "six\n"}) == ["six"]


def test_a_lock_keeps_the_ranges_beside_it_and_adds_its_versions_and_commits():
    own = '[[package]]\nname = "own"\nversion = "1"\nsource = { git = "https://example.org/own?branch=a#0123" }\n'
    project = '[project]\ndependencies = ["pandas>=1", "own @ git+https://example.org/own"]\n'
    imported = import_here({"uv.lock": SAMPLES["uv.lock"] + own, "pyproject.toml": project})
    assert imported["pip"] == ["pandas>=1", "own @ git+https://example.org/own@0123"]
    assert (imported["tensorflow"], imported["prefer"]) == ("2.10.1", ["pandas==1.4.4"])


def test_of_pixis_lock_only_what_its_manifest_names_is_asked_for():
    more = f"      - conda: {CHANNEL}/noarch/six-1.16.0-pyh1_0.conda\n      - conda: {CHANNEL}/linux-64/sed-4.8-h1_0.conda\n"
    lock = SAMPLES["pixi.lock"].replace("      - pypi", f"{more}      - pypi")
    imported = import_here({"pixi.lock": lock, "pixi.toml": '[dependencies]\npandas = "*"\nsed = "*"\n'})
    assert (imported["pip"], imported["conda"]) == (["pandas"], ["sed"])
    assert imported["prefer"] == ["pandas==1.4.4", "six==1.16.0"]


def test_a_platform_that_pixis_project_has_named_is_found_by_its_system():
    named = SAMPLES["pixi.lock"].replace("  linux-64:", "  big:") + "platforms:\n- name: big\n  subdir: linux-64\n"
    assert read("pixi.lock", named).conda == read("pixi.lock", SAMPLES["pixi.lock"]).conda


# setup.py


@pytest.mark.parametrize(
    "code",
    [
        "setup(install_requires='a\\nb')",
        "A = ('a',)\nif __name__ == '__main__':\n  setuptools.setup(install_requires=[*A] + ['b'])",
        "options = dict(install_requires=['a'] + ['b'])\nsetup(**options)",
        "with open('r.txt') as f:\n  needed = f.read().splitlines()\nsetup(install_requires=needed)",
        "def read(name):\n  return open(name).readlines()\nsetup(install_requires=read('r.txt'))",
        "def needed():\n  return 'a b'.split()\nsetup(install_requires=needed())",
    ],
)
def test_the_requirements_of_a_setup_script_are_worked_out(code):
    assert lines("setup.py", code, **{"r.txt": "a\nb\n"}) == ["a", "b"]


def test_a_setup_script_is_never_run():
    imported = import_here({"setup.py": "open('ran', 'w')\nsetup(install_requires=['six'])\n"})
    assert imported["pip"] == ["six"] and not Path("ran").exists()


def test_what_a_setup_script_leaves_out_comes_from_its_configuration():
    assert lines("setup.py", "setup()", **{"setup.cfg": "[options]\ninstall_requires = a; b\n"}) == ["a", "b"]


# Dockerfiles


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FROM tensorflow/tensorflow:1.15.2-gpu-py3", ["tensorflow-gpu==1.15.2"]),
        ("FROM --platform=amd64 example.org/tensorflow/tensorflow:latest-gpu", ["tensorflow"]),
        ("FROM example.org/nvidia/tensorflow:20.10-tf1-py3", ["tensorflow-gpu==1.15.*"]),
        ("FROM tensorflow/tensorflow:2.4.0\nRUN pip3 install -U tensorflow==2.5.0", ["tensorflow==2.5.0"]),
        ("FROM a\nRUN pip install a==1; pip install a==2 && pip install a", ["a==2"]),
        ("FROM a\nRUN pip install a==1 b==1; pip install 'a>=1' && pip install -qU b", ["a==1", "b"]),
        ('FROM a\nENV V 2\nRUN ["sh", "-c", "pip install -i https://example.org a==$V"]', ["a==2"]),
        ("FROM a\nRUN <<END\npip install a \\\n b\nEND\nRUN echo pip", ["a", "b"]),
        ("FROM a\nCOPY deps/r.txt /tmp/other.txt\nRUN pip install -r /tmp/other.txt .", ["six"]),
    ],
)
def test_a_dockerfile_gives_its_images_release_and_its_pip_lines(text, expected):
    assert lines("Dockerfile", text, **{"deps/r.txt": "six\n"}) == expected


@pytest.mark.parametrize(
    ("options", "line", "release"),
    [
        ("-r", "tensorflow-gpu>=1.12", "1.15.2"),
        ("-r", "tensorflow==2.9.0; sys_platform == 'darwin'", "1.15.2"),
        ("-r", "tensorflow-gpu<1.15", "<1.15"),
        ("--upgrade -r", "tensorflow-gpu>=1.12", ">=1.12"),
        ("-Ur", "tensorflow-gpu", None),
    ],
)
def test_the_images_release_stays_unless_a_line_excludes_or_upgrades_it(options, line, release):
    dockerfile = f"FROM tensorflow/tensorflow:1.15.2-gpu-py3\nRUN pip install {options} r.txt\n"
    imported = import_here({"Dockerfile": dockerfile, "r.txt": line})
    replaced = None if release == "1.15.2" else [f"tensorflow-gpu==1.15.2 by {line}"]
    assert (imported["tensorflow"], imported.changes.get("image-replaced")) == (release, replaced)


def test_a_folder_gets_the_release_of_the_image_that_installs_its_open_range():
    dockerfile = "FROM tensorflow/tensorflow:1.15.2-gpu-py3\nRUN pip install -r requirements.txt\n"
    imported = import_here({"Dockerfile": dockerfile, "requirements.txt": "tensorflow-gpu>=1.12\nsix"}, path=".")
    assert (imported["tensorflow"], imported["pip"]) == ("1.15.2", ["six"])
