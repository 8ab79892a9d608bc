"""create, install, run, list, remove and clean: real rattler and uv against the local registry."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from envbuilder.machine.model import Machine
from envbuilder.selection.candidates import Constraints
from envbuilder.selection.cover import make_plan
from envbuilder.workflows.building import cap_glibc_to_host
from tests.support.registry import PYTHON
from tests.support.simulator import AMPERE, H100, K80, PASCAL

AWKWARD = "a 'b' \"c\" $HOME `id` $(id) %PATH% \\ ; & -x\nsecond line é"
SHOW = "import json, os; print(json.dumps(dict(os.environ)))"


def test_create_records_the_gpu_locks_installs_and_then_does_nothing(user, driver, registry):
    arguments = ("create", "tf-gpu", "--python", PYTHON, "--with", "pandas", "--no-verify", "--json")
    first = user(*arguments, env=driver | PASCAL).json
    assert first["pins"] == {"tensorflow": "2.22.0", "python": PYTHON, "cuda": "12.9", "cudnn": "9.10.2.21"}
    assert (first["gpu_verified"], first["steps"]) == (False, [])
    assert sorted(user.tree()) == ["envbuilder.toml", "locks/tf-gpu/conda-lock.yml", "locks/tf-gpu/environment.yml"]
    assert "[targets.gtx-1080-ti]" in user.read("envbuilder.toml")
    assert "nvidia-cudnn-cu12==9.10.2.21  # holds SASS" in user.read("locks/tf-gpu/environment.yml")
    assert user.python("import pandas, sys; print(sys.prefix)") == os.path.realpath(first["prefix"])
    assert user("list", "--json").json["environments"][0]["status"] == "unverified"

    registry.requests.clear()
    times = {path: path.lstat().st_mtime_ns for path in user.home.parent.rglob("*")}
    assert user(*arguments, env=driver | PASCAL | {"SIM_DRIVER": "580.95.05"}).json["changed"] is False
    assert {path: path.lstat().st_mtime_ns for path in user.home.parent.rglob("*")} == times
    assert registry.requests == []


def test_a_manifest_without_targets_takes_this_machine_only_until_it_is_locked(user, driver):
    user("init")
    user("lock", env=driver | K80)
    assert 'targets = ["k80"]' in user.read("envbuilder.toml")
    before = user.tree()
    user("lock", env=driver | H100)
    assert user.tree() == before


def test_a_committed_lock_wins_or_is_refused(project, new_user, driver, registry):
    project.write("envbuilder.toml", "")
    project("lock", "--python", PYTHON, "--gpu", "H100", "--driver", "580.159")
    colleague = new_user("colleague")
    shutil.copytree(project.project, colleague.project, dirs_exist_ok=True)
    registry.requests.clear()
    for command in ("create", "install"):
        refused = colleague(command, "--json", env=driver | PASCAL, status=1)
        assert refused.codes("error") == ["cudnn-gpu-too-old", "lock-unsuited"]
        assert "envbuilder create tf-gpu --add-target" in refused.err
    assert registry.requests == []
    assert colleague("create", "--no-verify", "--json", env=driver | AMPERE).json["pins"]["cudnn"] == "9.29.0.40"
    assert colleague.tree() == project.tree()
    colleague("install", "--force", "--no-verify", env=driver | PASCAL)
    added = colleague("create", "--add-target", "--no-verify", "--json", env=driver | PASCAL)
    assert added.json["pins"]["cudnn"] == "9.10.2.21"


@pytest.mark.parametrize(
    "machine", [AMPERE | {"SIM_FAULT": "mismatch"}, K80 | {"SIM_DRIVER": "367.48", "SIM_CUDA": "8000"}]
)
def test_a_broken_or_ancient_driver_stops_before_any_download(user, driver, registry, machine):
    assert user("create", "--json", env=driver | machine, status=1).json["findings"][0]["fix"]
    assert (registry.requests, user.tree(), user.tree(user.home)) == ([], {}, {})


def test_a_login_node_with_only_the_drivers_libraries_builds_for_the_targets(project, driver):
    assert project("create", "--no-verify", "--json", env=driver | {"SIM_FAULT": "not-loaded"}).json["changed"]


def test_a_job_that_was_given_no_gpu_builds_for_the_targets(project, driver):
    result = project("create", "--no-verify", "--json", env=driver | K80 | {"SIM_HANDLE": "4"})
    assert (result.json["pins"]["tensorflow"], result.json["gpu_verified"]) == ("2.22.0", False)


def test_another_system_is_locked_for_and_not_built_for(user):
    assert "envbuilder lock" in user("create", "--gpu", "RTX 3060", "--os", "windows", status=1).err
    assert user.tree() == {}


def test_another_processor_plans_for_others_and_builds_nothing(user, registry):
    other = {"wrapper": ["setarch", "i686"]}
    assert user("plan", "--gpu", "T4", "--json", **other).json["pins"]["tensorflow"] == "2.22.0"
    refused = user("create", "--json", status=1, **other)
    assert refused.codes() == ["platform-without-gpu-build"] and "`lock`" in refused.err
    assert (registry.requests, user.tree()) == ([], {})
    user("lock", **other)


def test_an_old_login_node_gets_a_stack_that_loads_on_it(catalog):
    targets = cap_glibc_to_host(Machine("linux", glibc=(2, 17)), {}, is_open=True)
    assert make_plan(targets, Constraints(), catalog).groups[0].stack.tensorflow == "2.20.0"
    assert cap_glibc_to_host(Machine("linux", glibc=(2, 36)), {}, is_open=True) == {}


def test_a_failed_rebuild_leaves_the_old_environment_and_locks(installed):
    before, prefix = installed.tree(), installed.python("import sys; print(sys.prefix)")
    failed = installed("create", "--with", "pandas", "--json", status=1)
    assert failed.steps == {"import": "failed"} | dict.fromkeys(
        ("libraries", "devices", "convolution", "elementwise", "xla"), "skipped"
    )
    assert "this stand-in does not work" in Path(failed.json["log"]).read_text()
    assert (installed.tree(), installed.python("import sys; print(sys.prefix)")) == (before, prefix)
    assert [row["status"] for row in installed("list", "--json").json["environments"]] == ["unverified", "failed"]
    assert installed("verify", "--allow-no-gpu", "--json", status=1).json["prefix"] == failed.json["prefix"]
    assert installed("verify", "--json", status=3).json["gpu_verified"] is False


@pytest.mark.parametrize(
    ("code", "said"),
    [("import os; os.abort()", "was killed by SIGABRT"), ("import time; time.sleep(99)", "no answer within 2 s")],
)
def test_a_crash_or_hang_is_a_failing_step_with_its_log(project, registry, code, said):
    registry.wheels["tensorflow"] = []
    registry.add_wheel("tensorflow", "2.22.0", content={"tensorflow.py": f"print('last words', flush=True); {code}"})
    result = project("create", "--timeout", "2", "--json", status=1).json
    assert (result["steps"][0]["status"], said in result["steps"][0]["detail"]) == ("failed", True)
    assert "last words" in Path(result["log"]).read_text()
    assert "failed verification" in project("run", "--", "true", status=1).err


def test_run_shell_and_activation_agree_and_keep_text_as_text(project):
    manifest = f'conda = ["tool=1.0=h0*"]\n[environments.tf-gpu.variables]\nAWKWARD = {json.dumps(AWKWARD)}\n'
    project.write("envbuilder.toml", project.read("envbuilder.toml") + manifest)
    project.variables |= {"ENVBUILDER_HOME": str(project.home / "it's a $home"), "LD_LIBRARY_PATH": "/mine"}
    prefix = Path(project("create", "--no-verify", "--json").json["prefix"]).resolve()
    before = sorted(prefix.rglob("*"))
    run = json.loads(project.python("import six; " + SHOW))
    assert sorted(prefix.rglob("*")) == before
    assert run["LD_LIBRARY_PATH"] == f"{prefix}/.envbuilder/lib:/mine"
    assert run["XLA_FLAGS"] == f'--xla_gpu_cuda_data_dir="{prefix}/.envbuilder/cuda"'
    assert (run["AWKWARD"], run["TF_FORCE_GPU_ALLOW_GROWTH"], run["PYTHONNOUSERSITE"]) == (AWKWARD, "true", "1")
    assert run["TOOL_HOME"] == f"{prefix}/share"
    assert {path.name for path in (prefix / ".envbuilder/lib").iterdir()} >= {"libcudnn.so.9", "libcublas.so.12"}
    assert (prefix / ".envbuilder/cuda/bin/ptxas").read_text() == "tool"
    shell = json.loads(project("shell", feed=f"python -c '{SHOW}'", env={"SHELL": "/bin/bash"}).out)
    assert shell["AWKWARD"] == AWKWARD

    def after(*phases, **start):
        script = "".join(f'. "$0/etc/conda/{phase}.d/envbuilder.sh"; ' for phase in phases) + "env -0"
        output = subprocess.run(["sh", "-euc", script, prefix], env=start, capture_output=True, text=True, check=True)
        return dict(
            entry.split("=", 1) for entry in output.stdout.split("\0") if entry and not entry.startswith("PWD=")
        )

    start = {"LD_LIBRARY_PATH": "/mine", "TF_FORCE_GPU_ALLOW_GROWTH": "false", "XLA_FLAGS": ""}
    active = after("activate", **start)
    assert [active[key] for key in ("LD_LIBRARY_PATH", "XLA_FLAGS", "AWKWARD")] == [
        run["LD_LIBRARY_PATH"],
        run["XLA_FLAGS"],
        AWKWARD,
    ]
    assert active["TF_FORCE_GPU_ALLOW_GROWTH"] == "false"
    assert after("activate", "activate", "deactivate", **start) == start


def test_run_passes_on_arguments_status_and_gpus(installed):
    assert installed("run", "tf-gpu", "printf", "%s|", "--json", "$x", "--").out == "--json|$x|--|"
    installed("run", "--", "sh", "-c", "exit 42", status=42)
    installed("run", "--", "no-such-program", status=127)
    show = ("--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES")
    assert installed("run", "--gpus", "2,0", "tf-gpu", *show).out == "2,0\n"
    assert installed("run", "tf-gpu", "--gpus", "1", *show, env={"CUDA_VISIBLE_DEVICES": "4,6"}).out == "6\n"
    installed("run", "--gpus", "first", *show, status=2)


def test_names_resolve_in_the_project_then_in_the_home(installed, tmp_path):
    other = tmp_path / "other"
    assert installed.python("print(1)", cwd=tmp_path) == "1"
    shutil.copytree(installed.project, other)
    assert "envbuilder install" in installed("run", "--", "true", cwd=other, status=1).err
    installed("install", "--no-verify", cwd=other)
    listed = installed("run", "tf-gpu", "--", "true", cwd=tmp_path, status=2).err
    assert str(other) in listed and str(installed.project) in listed
    first, second = (row["prefix"] for row in installed("list", "--json").json["environments"])
    library = f"lib/python{PYTHON}/site-packages/nvidia/cublas/lib/libcublas.so.12"
    assert Path(first, library).samefile(Path(second, library))


def test_the_previous_generation_stays_until_clean(installed):
    old = Path(installed.python("import sys; print(sys.prefix)"))
    link = Path(
        installed("add", "pandas", "--no-install") and installed("install", "--no-verify", "--json").json["prefix"]
    )
    assert old.exists() and link.resolve() != old
    assert installed("clean", "--dry-run", "--json").json["freed_bytes"] > 6e6 and old.exists()
    assert installed("clean", "--json").json["freed_bytes"] > 6e6
    assert not old.exists()
    assert installed.python("import pandas; print('whole')") == "whole"


def test_clean_leaves_the_users_own_files_in_the_home(user):
    ours, theirs = (user.store / "cache/files" / name / "data" for name in ("0a" * 16, "thesis"))
    for path in (ours, theirs):
        path.parent.mkdir(parents=True)
        path.write_text("data")
    assert user("clean", "--json").json["freed_bytes"] == 4
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_remove_deletes_only_what_envbuilder_made(project, tmp_path):
    precious = project.write("precious/data.txt", "mine")
    for taken in (precious.parent, precious):
        project("create", "--no-verify", "--force", "--prefix", taken, status=2)
    (tmp_path / "link").symlink_to(precious.parent)
    project("create", "--no-verify", "--prefix", tmp_path / "link", status=2)
    place = tmp_path / "disk" / "env"
    assert project("create", "--no-verify", "--prefix", place, "--json").json["prefix"] == str(place)
    (place / "data").symlink_to(precious.parent)
    project("remove", "../project", status=2)
    project("remove", "tf-gpu")
    assert (precious.read_text(), list(place.parent.iterdir())) == ("mine", [])
    assert project("list", "--json").json["environments"] == []
    assert "locks/tf-gpu/conda-lock.yml" in project.tree()


def test_a_link_that_the_user_replaced_is_left_alone(project, tmp_path):
    project("create", "--no-verify", "--prefix", tmp_path / "env")
    (tmp_path / "env").unlink()
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "mine").touch()
    assert "in the way" in project("create", "--no-verify", status=1).err
    project("remove")
    assert (tmp_path / "env" / "mine").exists()


def test_an_environment_of_a_later_format_is_refused_by_name(installed):
    state = next(installed.store.glob("envs/*/state.json"))
    state.write_text(state.read_text().replace('"version": 1', '"version": 2'))
    assert "environment format 2" in installed("run", "--", "true", status=2).err
