"""add: one more package, with all else as it was."""

import pytest

from tests.support.locks import versions_in
from tests.support.scenarios import scenario
from tests.support.user import LOCK

PYPROJECT = """[project]
name = "x"  # ours

[tool.envbuilder.environments.tf-gpu]
# why
Python = 3.10
pip = [
  "pandas<3",  # tables
]

[tool.other]
key = 1
"""


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["wants-cpu"], ["wants-cpu", "tensorflow-cpu"]),
        (["wants-other-cudnn"], ["nvidia-cudnn-cu12"]),
        (["wants-cuda-13"], ["wants-cuda-13", "nvidia-cudnn-cu13"]),
        (["--conda", "gpu-tool"], ["cud"]),
        (["no-such-package"], ["no-such-package"]),
    ],
    ids=lambda words: words[-1],
)
def test_a_package_that_no_stack_can_have_is_refused_by_name(locked, arguments, named):
    before = locked.tree()
    refused = locked("add", *arguments, "--json", status=1)
    assert (refused.code, locked.tree()) == ("packages-unresolvable", before)
    assert [name for name in named if name not in refused.json["error"]] == []


@scenario
def added_to_pyproject(user):
    user.write("pyproject.toml", PYPROJECT.replace("\n", "\r\n"))
    user("add", "six", "pandas>=2")
    return user


def test_comments_order_and_line_ends_survive(added_to_pyproject):
    expected = PYPROJECT.replace('"pandas<3",  # tables\n', '"pandas>=2",  # tables\n  "six",\n')
    assert added_to_pyproject.tree()["pyproject.toml"].decode() == expected.replace("\n", "\r\n")


def test_a_python_that_was_written_as_a_number_keeps_its_zero(added_to_pyproject):
    assert versions_in(added_to_pyproject.project / LOCK)["python"] == "3.10.1"
