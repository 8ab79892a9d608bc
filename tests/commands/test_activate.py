"""`activate` prints what the running shell needs. tests/real/test_shells.py has the other shells."""

import json
import os

import pytest

from envbuilder.environment import current_shell
from tests.support import shells
from tests.support.scenarios import scenario
from tests.support.user import MANIFEST

AWKWARD = "a 'b' \"c\" $HOME `id` $(id) \\ ; & !x\nsecond line é\n"


@scenario
def stable_path(project):
    project.append(
        MANIFEST, f'conda = ["tool=1.0=h0*"]\n[environments.tf-gpu.variables]\nAWKWARD = {json.dumps(AWKWARD)}\n'
    )
    project.variables["ENVBUILDER_HOME"] = str(project.home / "it's a $home")
    return project.create().json["prefix"]


@pytest.mark.slow
def test_bash_gets_the_variables_of_run_and_its_own_back(stable_path, user):
    before, active, after = shells.variables_after_activate(user, "/bin/bash", 'eval "$({})"', "", "--undo")
    under_run = json.loads(user.python(shells.SHOW_VARIABLES, env={"XLA_FLAGS": "--mine", "PATH": before["PATH"]}))
    for name in ("AWKWARD", "TOOL_HOME", "PATH", "LD_LIBRARY_PATH", "XLA_FLAGS", "PYTHONPYCACHEPREFIX"):
        assert active[name] == under_run[name].replace(under_run["CONDA_PREFIX"], stable_path)
    assert after == before


@pytest.mark.slow
def test_activating_again_changes_nothing(stable_path, user):
    first = user("activate", "--shell", "fish", "--json").json
    assert (first["prefix"], first["shell"], first["variables"]["AWKWARD"]) == (stable_path, "fish", AWKWARD)
    assert user("activate", "--shell", "fish", "--json", env=first["variables"]).json["variables"] == {}


def test_a_warning_stays_out_of_the_script(installed):
    installed.append(MANIFEST, 'pip = ["pandas"]\n')
    result = installed("activate", "--shell", "zsh")
    assert "[lock-stale]" in result.err and all(line.startswith("export ") for line in result.out.splitlines())


def test_an_environment_that_is_not_installed_prints_nothing_to_evaluate(project):
    result = project("activate", "--shell", "bash", status=None)
    assert result.status and result.out == "" and "envbuilder install" in result.err


def test_an_unknown_shell_gets_the_near_match(cli):
    assert "fish" in cli("activate", "--shell", "fsh", "--json", status=2).json["hint"]


@pytest.mark.parametrize("stored", ["{", "[1]", '{"A": 1}', '{"A": [1, 2]}', '{"A": [1, null]}'])
def test_a_spoilt_record_of_the_earlier_values_is_refused(cli, monkeypatch, stored):
    monkeypatch.setenv(current_shell.UNDO_VARIABLE, stored)
    assert cli("activate", "--undo", "--shell", "bash", "--json", status=2).code == "bad-input"


@pytest.mark.skipif(os.pathsep != ":", reason="the lists are written with colons")
def test_undoing_keeps_what_the_user_has_changed_since():
    active = current_shell.with_undo({"PATH": "/bin"}, {"PATH": "/env:/bin", "MODE": "ours", "LIBS": "/env/lib"})
    later = active | {"PATH": "/new:/env:/bin", "MODE": "yours", "LIBS": "/env/lib:/mine"}
    assert current_shell.deactivated(later) == {"PATH": "/new:/bin", "MODE": "yours", "LIBS": "/mine"}
