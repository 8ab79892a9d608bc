"""An environment's Python that is started without activation is as it is under `run`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from envbuilder.environment import package_scripts, start_hook
from envbuilder.environment.layout import HOOK_CALL
from tests.support.files import copy_exactly, write_files
from tests.support.real import sh
from tests.support.scenarios import scenario
from tests.support.shells import SHOW_VARIABLES
from tests.support.user import MANIFEST
from tests.support.wrappers import read_only

AWKWARD = "a 'b' \"c\" $HOME \\ \nsecond line é"
BARE = {"PATH": os.defpath, "LD_LIBRARY_PATH": "/mine", "XLA_FLAGS": "--mine"}
ASK_CUBLAS = """
import ctypes, importlib.util
print("libcublas" in open("/proc/self/maps").read())
importlib.util.find_spec("tensorflow")
print(ctypes.CDLL("libcublas.so.12").answer())
"""


@scenario
def prefix(project):
    variables = f'AWKWARD = {json.dumps(AWKWARD)}\nPYTHONPATH = "/extra"\nCUDA_VISIBLE_DEVICES = "0"'
    project.append(MANIFEST, f'conda = ["tool=1.0=h0*"]\n[environments.tf-gpu.variables]\n{variables}\n')
    project.variables["ENVBUILDER_HOME"] = str(project.home / "it's a $home é")
    return Path(project.create().json["prefix"]).resolve()


def directly(user, code, **variables):
    return sh(user.project / ".venv/bin/python", "-c", code, env=user.variables | BARE | variables).strip()


def test_it_has_the_variables_of_run(prefix, user):
    direct, under_run = json.loads(directly(user, SHOW_VARIABLES)), json.loads(user.python(SHOW_VARIABLES, env=BARE))
    assert {name for name in {*direct, *under_run} if direct.get(name) != under_run.get(name)} <= {
        "PWD",
        "SHLVL",
        "_",
        "OLDPWD",
    }
    assert (direct["AWKWARD"], direct["TOOL_HOME"]) == (AWKWARD, f"{prefix}/share")


def test_a_child_inherits_them_and_what_its_parent_changed(prefix, user):
    code = f"import os, subprocess; os.environ['AWKWARD'] = 'new'; subprocess.run(['python', '-c', {SHOW_VARIABLES!r}])"
    child = json.loads(directly(user, code))
    assert (child["AWKWARD"], child["LD_LIBRARY_PATH"]) == ("new", f"{prefix}/.envbuilder/lib:/mine")


@pytest.mark.slow
def test_the_gpus_that_run_chose_stay(prefix, user):
    assert user("run", "--gpus", "1", "--", "python", "-c", SHOW_VARIABLES).json["CUDA_VISIBLE_DEVICES"] == "1"


def test_an_editor_that_sets_only_condas_variable_has_not_activated_it(prefix, user):
    assert json.loads(directly(user, SHOW_VARIABLES, CONDA_PREFIX=str(prefix)))["AWKWARD"] == AWKWARD


def build_cublas(folder, answer):
    """Build a cuBLAS that gets its answer from cuBLASLt, which the loader must search for."""
    folder.mkdir(exist_ok=True)
    sources = {
        "libcublasLt.so.12": (f"int inner(void) {{ return {answer}; }}", []),
        "libcublas.so.12": ("int inner(void); int answer(void) { return inner(); }", ["libcublasLt.so.12"]),
    }
    for name, (source, needed) in sources.items():
        (folder / name).unlink(missing_ok=True)
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", name, "-xc", "-", "-xnone", *needed]
        sh(*command, input=source, cwd=folder)
    return folder


def test_the_framework_gets_our_libraries_before_a_system_cudas(prefix, user):
    build_cublas(prefix / ".envbuilder/lib", answer=1)
    system = {"LD_LIBRARY_PATH": str(build_cublas(user.folder / "system", answer=2))}
    next(prefix.rglob(HOOK_CALL)).unlink()
    assert directly(user, ASK_CUBLAS, **system).split() == ["False", "2"]
    assert not user.install().changed
    assert directly(user, ASK_CUBLAS, **system).split() == ["False", "1"]


def test_it_imports_nothing_else(prefix, user):
    code = "import sys; print(*sys.modules)"
    with_hook = set(directly(user, code).split())
    next(prefix.rglob(HOOK_CALL)).unlink()
    assert with_hook - set(directly(user, code).split()) == {"_envbuilder_start"}


def test_python_heeds_the_variables_that_it_reads_at_its_start(prefix, user):
    assert directly(user, "import sys; print(sys.path[1], sys.pycache_prefix)") == f"/extra {prefix.parent}/bytecode"


def test_using_it_is_no_drift(prefix, user):
    directly(user, "import six")
    assert user.warning_of_run().err == ""


@pytest.mark.slow
def test_a_copy_of_the_home_says_that_it_must_be_installed_again(prefix, user):
    copy = copy_exactly(prefix, user.folder / "copy")
    code = "import importlib.util; importlib.util.find_spec('tensorflow')"
    done = subprocess.run([copy / "bin/python", "-c", code], env={}, capture_output=True, text=True)
    assert done.returncode == 0 and "envbuilder install" in done.stderr


@pytest.mark.slow
def test_a_build_without_the_hook_that_cannot_be_written_to_is_kept(installed):
    next(installed.prefix().rglob(HOOK_CALL)).unlink()
    assert not installed.install(wrapper=read_only(installed.store)).changed


def test_the_users_own_packages_and_what_they_add_leave_the_path(monkeypatch):
    library, own = os.path.dirname(os.__file__), os.path.dirname(start_hook.__file__)
    monkeypatch.setattr(sys, "path", [library, "/user/site", "/user/editable", own])
    monkeypatch.setattr("site.USER_SITE", "/user/site")
    monkeypatch.setattr("site.ENABLE_USER_SITE", True)
    start_hook._heed("PYTHONNOUSERSITE", "1")
    assert sys.path == [library, own]


@pytest.mark.skipif(sys.platform != "linux", reason="the script is for sh")
def test_what_a_packages_script_does_to_a_users_value_is_found(tmp_path):
    script = 'export A=a B="b${B:+:$B}" C="${C:+$C }c" D="${D:-d}" PATH="/p:$PATH"\n'
    write_files(tmp_path, {"etc/conda/activate.d/tool.sh": script})
    assert {change[:4] for change in package_scripts.changes_by_scripts(tmp_path, {"PATH": os.defpath})} == {
        ("set", "A", "a", ""),
        ("prepend", "B", "b", ":"),
        ("append", "C", "c", " "),
        ("default", "D", "d", ""),
        ("prepend", "PATH", "/p", ":"),
    }


@pytest.mark.parametrize(("known_to_loader", "is_loaded"), [("", "True"), ("libcuda.so.1", "False")])
def test_a_driver_that_the_loader_does_not_know_of_is_loaded(driver, tmp_path, known_to_loader, is_loaded):
    folder, hook = driver["LD_LIBRARY_PATH"], Path(start_hook.__file__)
    write_files(tmp_path, {"hook.py": hook.read_bytes(), "cache": known_to_loader, "framework.py": ""})
    change = ("append", "LD_LIBRARY_PATH", folder, ":", f"{folder}/libcuda.so.1")
    arguments = (str(tmp_path.parent), [change], ["framework"], "lib", ["absent.so"], ["libcuda.so.1"], "cache")
    code = (
        f"import hook; hook.start{arguments}; import framework; print('libcuda.so' in open('/proc/self/maps').read())"
    )
    assert sh(sys.executable, "-S", "-c", code, env={}, cwd=tmp_path).strip() == is_loaded
