"""Activation in PowerShell, fish and zsh, with their Linux builds, since PowerShell does not start under Wine."""

import json
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuilder.environment import activation
from envbuilder.model.stack import PartialStack
from envbuilder.system.templates import render
from tests.support import shells
from tests.support.files import write_files
from tests.support.properties import awkward_text, share_of_examples
from tests.support.real import conda_programs, sh
from tests.support.scenarios import scenario
from tests.support.user import MANIFEST

pytestmark = pytest.mark.real

STACK = PartialStack("2.22.1")
VARIABLES = {"AWKWARD": "a 'b' \u2019 \"c\" $HOME `id` $(id) \\ ;\nsecond line"}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    prefix = conda_programs(tmp_path_factory.mktemp("shells") / "prefix", "powershell", "fish", "zsh", "direnv")
    yield prefix / "bin"
    shutil.rmtree(prefix)


@pytest.mark.parametrize("shell", ["pwsh", "fish"])
def test_activation_agrees_with_run_and_is_undone(programs, tmp_path, shell):
    prefix, template = tmp_path / "it's a $prefix", f"activation.{shells.SHELLS[shell][0]}"
    (prefix / ".envbuilder" / "cuda").mkdir(parents=True)
    changes = activation.variable_changes(prefix, VARIABLES, STACK)
    names = list(dict.fromkeys(change.name for change in changes))
    scripts = [render(template, phase=phase, changes=changes, names=names) for phase in ("activate", "deactivate")]
    before = shells.bare_variables(programs / shell, tmp_path) | {"XLA_FLAGS": "--mine", "LD_LIBRARY_PATH": "/a:/b"}

    active, after = shells.variables_after_each(scripts, programs / shell, before, tmp_path)
    under_run = activation.activated(prefix, VARIABLES, before, STACK)
    assert [active.get(name) for name in names] == [under_run[name] for name in names]
    assert [after.get(name) for name in names] == [before.get(name) for name in names]


@pytest.mark.parametrize("shell", ["pwsh", "fish"])
@share_of_examples(0.5)
@given(texts=st.lists(awkward_text(), min_size=20, max_size=20))
def test_a_shell_reads_an_activation_scripts_values_back(programs, tmp_path_factory, shell, texts):
    assert shells.read_back(texts, programs / shell, tmp_path_factory.mktemp("shell")) == texts


@pytest.mark.parametrize(("shell", "start_file"), [("zsh", ".zshrc"), ("fish", ".config/fish/config.fish")])
def test_a_system_cuda_in_the_users_start_file_comes_after_ours(programs, installed, shell, start_file):
    write_files(installed.home, {start_file: shells.SYSTEM_CUDA_FIRST})
    variables = {"SHELL": shells.interactive(programs / shell, installed.home), "TERM": "dumb"}
    installed("shell", feed=f"python -c '{shells.SHOW_VARIABLES}' > shown.json\n", env=variables)
    shells.assert_ours_win(json.loads(installed.read("shown.json")), installed.prefix())


@scenario
def awkward(project):
    """An environment with an awkward path, an awkward variable and a package that has its own activation."""
    value = json.dumps(VARIABLES["AWKWARD"] + " \U0001f600\n", ensure_ascii=False)
    project.append(MANIFEST, f'conda = ["tool=1.0=h0*"]\n[environments.tf-gpu.variables]\nAWKWARD = {value}\n')
    project.variables["ENVBUILDER_HOME"] = str(project.home / "it's a $home \u00e9")
    project.stable_path = project.create().json["prefix"]
    return project


def assert_active(variables, user):
    assert variables["AWKWARD"] == VARIABLES["AWKWARD"] + " \U0001f600\n"
    assert variables["TOOL_HOME"] == f"{user.stable_path}/share"
    assert variables["PATH"].startswith(f"{user.stable_path}/bin:")
    assert variables["LD_LIBRARY_PATH"] == f"{user.stable_path}/.envbuilder/lib"


@pytest.mark.parametrize(
    ("shell", "evaluating"),
    [("zsh", 'eval "$({})"'), ("fish", "{} | source"), ("pwsh", "{} | Out-String | Invoke-Expression")],
)
def test_activate_detects_the_shell_and_is_repeated_and_undone(programs, awkward, shell, evaluating):
    seen = shells.variables_after_activate(awkward, programs / shell, evaluating, "", "", "--undo", "--undo")
    before, active, again, after, after_again = seen
    assert_active(active, awkward)
    assert again == active and before == after == after_again


def test_direnv_activates_it_and_watches_for_a_new_build(programs, awkward):
    awkward.write(".envrc", f'eval "$({sys.executable} -m envbuilder activate)"\n')
    options = {"env": awkward.variables, "cwd": awkward.project}
    sh(programs / "direnv", "allow", **options)
    exported = json.loads(sh(programs / "direnv", "export", "json", **options))
    assert_active(exported, awkward)

    options["env"] = awkward.variables | exported
    assert "state.json" in sh(programs / "direnv", "status", **options)
