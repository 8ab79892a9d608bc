"""What an import takes from [tool.uv], and what it says of the rest."""

from pathlib import Path

import pytest

from envbuilder.project.manifest import find_manifest
from tests.support.files import write_files
from tests.support.projects import import_here

PROJECT = '[project]\ndependencies = ["tensorflow", "pandas>=1", "six<1"]\n[tool.uv]\n'
SETTINGS = """constraint-dependencies = ["tensorflow<2.16", "pandas<2", "wrapt==1.14.1"]
override-dependencies = ["six==1.16.0", "protobuf<4"]
prerelease = "allow"
package = false
"""


@pytest.mark.parametrize(
    ("name", "reason"), [("pyproject.toml", "constraint-not-followed"), ("lib/pyproject.toml", "constraint")]
)
def test_constraints_and_overrides_change_the_projects_own_lines_and_the_rest_is_reported(name, reason):
    assert import_here({name: PROJECT + SETTINGS}).changes == {
        "override": ["six==1.16.0"],
        "override-left-out": ["protobuf<4"],
        "uv-setting": ["prerelease"],
        reason: ["wrapt==1.14.1"],
    }
    spec = find_manifest().spec("tf-gpu")
    assert (spec.constraints.releases, [line.text for line in spec.pip]) == ("<2.16", ["pandas<2,>=1", "six==1.16.0"])


@pytest.mark.parametrize("value", ['"2024-03-01"', '"2024-03-01T10:00:00Z"', "2024-03-01T10:00:00Z"])
def test_the_files_date_becomes_the_manifests(value):
    assert import_here({"pyproject.toml": f"{PROJECT}exclude-newer = {value}"})["as_of"] == "2024-03-01"


@pytest.mark.parametrize(
    ("value", "options"), [("1 week", ()), ("2024-03-01", ("--as-of", "none")), ("2021-03-01", ("--tf", "2.15"))]
)
def test_a_date_that_is_not_taken_is_reported(value, options):
    imported = import_here({"pyproject.toml": f'{PROJECT}exclude-newer = "{value}"'}, *options)
    assert imported["as_of"] != value and "exclude-newer" in imported.notes


def test_a_bare_init_says_that_the_date_is_not_followed(cli):
    write_files(Path(), {"pyproject.toml": PROJECT + 'exclude-newer = "2024-03-01"'})
    assert "2024-03-01" in cli("init").said
