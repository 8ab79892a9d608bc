"""Which of a project's extras and groups is taken, and what of it."""

import pytest

from envbuilder.project.manifest import find_manifest
from tests.support.projects import import_here

TF = "tensorflow==2.15.1"
EXTRAS = '[project]\nname = "Own_Lib"\n[project.optional-dependencies]\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lib/pyproject.toml", f'{EXTRAS}gpu = ["{TF}", "own-lib[core]"]\ncore = ["pandas", "own-lib[gpu]"]'),
        ("lib/pyproject.toml", f'{EXTRAS}all = ["own-lib[ml]", "six"]\nml = ["{TF}", "pandas"]'),
        ("lib/pyproject.toml", f'{EXTRAS}core = ["pandas"]\n[dependency-groups]\ngpu = ["{TF}", "own-lib[core]"]'),
        ("lib/pyproject.toml", f'[dependency-groups]\ngpu = ["{TF}", {{include-group = "A_b"}}]\na-b = ["pandas"]'),
        ("setup.py", f"setup(name='own', extras_require={{'gpu': ['{TF}', 'own[core]'], 'core': ['pandas']}})"),
        ("setup.cfg", f"[metadata]\nname = own\n[options.extras_require]\ngpu = {TF}; own[core]\ncore = pandas"),
        ("setup.cfg", f"[options.extras_require]\ngpu =\n  {TF}\n  %(core)s\ncore = pandas"),
    ],
)
def test_a_group_brings_the_groups_that_it_includes(name, text):
    imported = import_here({name: text})
    assert (imported["tensorflow"], imported["pip"]) == ("2.15.1", ["pandas"])


def test_an_included_extra_holds_only_where_its_line_does():
    text = f"""{EXTRAS}gpu = ["{TF}", "own-lib[core]; os_name == 'nt'"]\ncore = ["pandas"]"""
    assert import_here({"lib/pyproject.toml": text})["pip"] == ['pandas; os_name == "nt"']


TOOLS = 'tensorflow = "==2.15.1"\ntensorflow-hub = "*"\nblack = "*"\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", f"[tool.poetry.dev-dependencies]\n{TOOLS}"),
        ("lib/pyproject.toml", f'{EXTRAS}test-gpu = ["{TF}", "tensorflow-hub", "black"]'),
        ("Pipfile", f"[dev-packages]\n{TOOLS}"),
    ],
)
def test_a_developers_group_gives_only_the_framework_and_its_companions(name, text):
    assert import_here({name: text}).changes["rest-of-group"] == ["black"]
    spec = find_manifest().spec("tf-gpu")
    assert (spec.constraints.releases, [line.text for line in spec.pip]) == ("==2.15.1", ["tensorflow-hub"])


def test_an_extra_for_users_comes_before_a_developers_group():
    text = f'{EXTRAS}dev = ["tensorflow"]\nml = ["{TF}", "pandas"]'
    assert import_here({"lib/pyproject.toml": text})["pip"] == ["pandas"]
