"""Every failure has a type and a stable code, and names its real cause."""

import ast
import json
import os

import pytest

import envbuilder
from envbuilder.machine.kubernetes import LABELS_QUERY
from envbuilder.model.errors import error_types
from envbuilder.system import textio
from tests.support.registry import LARGE, Registry
from tests.support.user import ROOT


def test_each_type_of_error_has_its_own_code_and_is_explained(cli):
    codes = [kind.code for kind in error_types()]
    assert len(set(codes)) == len(codes) > 20
    assert set(codes) <= set(cli("explain", "--json").json["codes"])


def test_no_error_is_raised_without_a_type_or_told_apart_by_its_words():
    for path in (ROOT / "envbuilder").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            assert not (isinstance(node, ast.Call) and ast.unparse(node.func) == "EnvbuilderError"), path
            assert not (isinstance(node, ast.Compare) and "str(error)" in ast.unparse(node)), path


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        (["plan", "--driver", "12.2"], 2, "bad-input"),
        (["plan", "--no-such-option"], 2, "usage"),
        (["install"], 2, "lock-missing"),
        (["remove", "absent"], 2, "environment-unknown"),
        (["lock", "--gpu", "H100", "--tf", "1.15"], 1, "no-stack"),
    ],
)
def test_the_json_of_a_failure_has_its_code(cli, arguments, status, code):
    assert cli(*arguments, "--json", status=status).json["code"] == code


@pytest.mark.parametrize("setting", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL", "CONDA_CHANNEL_ALIAS"])
@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_login_is_called_that(project, setting, status):
    refusing = Registry().start()
    refusing.password, refusing.refusal = "alice:right", status
    url = refusing.url if setting.startswith("CONDA") else f"{refusing.url}/simple"
    result = project("lock", "--with", "private", "--json", env={setting: url}, status=1)
    refusing.stop()
    assert result.json["code"] == "login-refused"


def test_so_is_one_while_downloading_and_a_conflict_is_not(locked, registry):
    assert locked("add", "wants-old-tf", "--json", status=1).json["code"] == "packages-unresolvable"
    registry.faults = {LARGE: [403]}
    assert locked("install", "--json", status=1).json["code"] == "login-refused"


def test_a_conda_channel_that_stalls_is_given_up_after_two_attempts(project, registry):
    registry.faults = {"repodata.json": ["stall"] * 99}
    result = project("lock", "--json", env={"ENVBUILDER_HTTP_TIMEOUT": "0.5"}, status=1)
    assert (result.json["code"], registry.url in result.json["error"]) == ("network-failed", True)
    assert len([path for path, _ in registry.requests if path.endswith("linux-64/repodata.json")]) <= 2


@pytest.mark.slow
def test_one_that_is_only_slow_is_waited_for(project, registry):
    for number in range(3000):
        registry.records["linux-64"][f"filler-{number}-h0_0.tar.bz2"] = next(
            iter(registry.records["linux-64"].values())
        ) | {"name": "filler", "version": str(number)}
    registry.faults = {"repodata.json": ["trickle"] * 99}
    project("lock", env={"ENVBUILDER_HTTP_TIMEOUT": "1"})


def test_a_content_length_that_is_given_twice(locked, registry):
    registry.faults = {LARGE: ["length twice"]}
    locked("install", "--no-verify")
    assert len(registry.downloads(LARGE)) == 1


def test_a_conflicted_lock_is_replaced_whatever_its_folder_is_called(locked):
    locked.project = locked.project.rename(locked.project.with_name("information-retrieval"))
    lock = locked.read("locks/tf-gpu/conda-lock.yml")
    locked.write("locks/tf-gpu/conda-lock.yml", lock + "<<<<<<< HEAD\n")
    assert locked("lock", "--json", status=2).json["code"] == "merge-conflict"
    locked("lock", "--upgrade")
    assert locked.read("locks/tf-gpu/conda-lock.yml") == lock


def test_the_word_after_upgrade_may_be_the_environment(locked, registry):
    registry.add_wheel("six", "3.0")
    locked("create", "--no-verify", "--upgrade", "tf-gpu")
    assert locked.python("import six; print(six.__version__)") == "3.0"


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [
        (">&-", 0, ""),
        ("2>&-", 0, ""),
        ("<&- >&- 2>&-", 0, ""),
        ("2>/dev/full", 0, ""),
        (">/dev/full", 1, "standard output"),
    ],
)
def test_closed_and_full_streams(project, redirection, status, said):
    result = project("lock", wrapper=["sh", "-c", f'"$@" {redirection}', "sh"], status=status)
    assert said in result.err and "Traceback" not in result.err
    project("lock", "--check")


def test_a_script_that_cannot_be_started_says_why(installed):
    script = installed.write("train.py", "#!/bin/sh\r\n")
    assert "chmod +x ./train.py" in installed("run", "--", "./train.py", status=126).err
    script.chmod(0o755)
    assert "#! line" in installed("run", "--", "./train.py", status=126).err
    assert "envbuilder run -- python train.py" in installed("run", "python", "train.py", status=2).err


def test_a_deleted_working_folder_is_named(user):
    assert "working folder" in user("create", wrapper=["sh", "-c", 'rmdir "$PWD"; "$@"', "sh"], status=1).err


def test_a_home_whose_path_is_not_utf8_is_named(project):
    result = project(
        "create", "--json", env={"ENVBUILDER_HOME": os.fsdecode(bytes(project.home) + b"/caf\xe9")}, status=2
    )
    assert result.json["code"] == "bad-encoding" and "caf\\xe9" in result.json["error"]


def test_too_many_kubernetes_nodes_get_a_shorter_query_whose_output_is_read(cli, tmp_path, monkeypatch):
    labels = [{"kubernetes.io/os": "linux"}, *({"nvidia.com/gpu.product": name} for name in ("Tesla-T4", "NVIDIA-L4"))]
    (tmp_path / "labels").write_text("".join(json.dumps(node) + "\n" for node in labels))
    assert list(cli("detect", "--from", "labels", "--json").json["machines"]) == ["t4", "l4"]
    monkeypatch.setattr(textio, "MAX_BYTES", 10)
    assert LABELS_QUERY in cli("detect", "--from", "labels", "--json", status=2).json["hint"]


def test_the_api_gives_what_the_command_does(cli):
    machine = envbuilder.describe("RTX 3060", driver="550.54.14")
    assert (
        envbuilder.plan(machine).to_json() == cli("plan", "--gpu", "RTX 3060", "--driver", "550.54.14", "--json").json
    )
