"""Which file of a folder is imported."""

from pathlib import Path

import pytest

from tests.support.files import write_files
from tests.support.projects import SAMPLES, import_here

PINNED = "tensorflow==2.10.1\n"
SETUP = "setup(install_requires=['tensorflow==2.10.1'])"


@pytest.mark.parametrize(
    ("files", "evident"),
    [
        ({"requirements.txt": "six", "pyproject.toml": "[tool.ruff]\n"}, "requirements.txt"),
        ({"requirements.txt": "six", "requirements-dev.txt": f"-r requirements.txt\n{PINNED}"}, "requirements.txt"),
        ({"requirements.txt": PINNED, "requirements_gpu.txt": PINNED}, "requirements_gpu.txt"),
        ({"requirements.txt": "six", "environment.yml": SAMPLES["environment.yml"]}, "environment.yml"),
        ({"requirements.txt": PINNED, "env.yml": "dependencies: [tensorflow]"}, "requirements.txt"),
        (
            {"requirements.txt": PINNED, "environment.yml": "dependencies: [pip: [-r requirements.txt]]"},
            "environment.yml",
        ),
        ({"requirements.txt": PINNED, "Dockerfile": SAMPLES["Dockerfile"], "setup.py": SETUP}, "requirements.txt"),
        ({"requirements.txt": "six", "docker/Dockerfile": SAMPLES["Dockerfile"]}, "docker/Dockerfile"),
        ({"pyproject.toml": SAMPLES["poetry.toml"], "poetry.lock": SAMPLES["poetry.lock"]}, "poetry.lock"),
        ({"requirements/base.txt": PINNED, "requirements/docs.txt": PINNED}, "requirements/base.txt"),
    ],
)
def test_the_evident_file_is_imported_and_named(files, evident):
    imported = import_here(files, path=".")
    assert imported.result.json["import"]["file"] == evident and f"imported {evident}" in imported.notes


@pytest.mark.parametrize(("chosen", "is_noted"), [("six", True), ("tensorflow>=2", True), ("tensorflow==2.9.0", False)])
def test_a_pin_that_only_another_file_has_is_noted_with_the_options_that_take_it(chosen, is_noted):
    notes = import_here({"requirements.txt": chosen, "requirements-dev.txt": PINNED}, path=".").notes
    assert ("`--tf 2.10.1`" in notes, "`--from requirements-dev.txt`" in notes) == (is_noted, is_noted)


def test_a_file_that_cannot_be_read_is_named_beside_the_evident_one():
    assert "passed over setup.py:1" in import_here({"requirements.txt": PINNED, "setup.py": "("}, path=".").notes


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        (
            {"requirements.txt": PINNED, "environment.yml": SAMPLES["environment.yml"]},
            "import-ambiguous",
            "environment.yml, requirements.txt",
        ),
        ({"requirements.txt": "six", "environment.yml": "dependencies: ["}, "bad-input", "environment.yml:"),
        ({"notes.txt": PINNED}, "bad-input", "no dependency file"),
    ],
)
def test_where_no_file_is_evident_nothing_is_written(cli, files, code, words):
    write_files(Path(), files)
    refused = cli("init", "--from", ".", "--json", status=2)
    assert refused.code == code and words in refused.error
    assert sorted(path.name for path in Path().iterdir()) == sorted(files)


def test_our_own_dockerfile_is_no_candidate(cli):
    cli("init", "--docker")
    assert "no dependency file" in cli("init", "--from", ".", "--json", status=2).error


def test_a_bare_init_mentions_the_files(cli):
    write_files(Path(), {"requirements.txt": PINNED})
    assert "--from ." in cli("init").said


PACKAGES = {
    "setup.py": "setup(install_requires=['tensorflow==2.10.1'], python_requires='==3.9.*')",
    "setup.cfg": "[options]\ninstall_requires = tensorflow==2.10.1\npython_requires = ==3.9.*\n",
    "pyproject.toml": '[project]\ndependencies = ["tensorflow==2.10.1"]\nrequires-python = "==3.9.*"\n',
}


@pytest.mark.parametrize("path", [".", "requirements.txt"])
@pytest.mark.parametrize(("line", "name"), list(zip(["-e .", ".", "-e .\nsix"], PACKAGES, strict=True)))
def test_a_file_that_installs_the_project_keeps_the_stack_of_its_package(line, name, path):
    imported = import_here({"requirements.txt": line, name: PACKAGES[name]}, path=path)
    assert (imported["tensorflow"], imported["python"]) == ("2.10.1", "3.9")
    assert "kept TensorFlow 2.10.1" in imported.notes and name in imported.notes


def test_the_extra_that_a_local_package_is_installed_with_gives_the_release():
    setup = "setup(extras_require={'gpu': ['tensorflow==2.15.1'], 'old': ['tensorflow==2.10.1']})"
    imported = import_here({"requirements.txt": "-e .[old]", "setup.py": setup}, path=".")
    assert (imported["tensorflow"], imported["pip"]) == ("2.10.1", ["-e .[old]"])


def test_a_local_package_that_cannot_be_read_is_reported():
    imported = import_here({"requirements.txt": "-e .", "setup.py": "setup(install_requires=compute())"})
    assert (imported["pip"], imported.changes["local-package-unread"]) == (["-e ."], ["./setup.py"])
