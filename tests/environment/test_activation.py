"""`run`, `shell` and conda's activation scripts give the same variables, and keep text as text."""

import ctypes.util
import json
import subprocess
from pathlib import Path

import pytest

from envbuilder.environment import activation
from envbuilder.machine import probe
from envbuilder.model.stack import PartialStack
from tests.support.files import write_files
from tests.support.scenarios import scenario
from tests.support.shells import SHOW_VARIABLES, SYSTEM_CUDA_FIRST, assert_ours_win, interactive
from tests.support.user import MANIFEST

AWKWARD = "a 'b' \"c\" $HOME `id` $(id) %PATH% \\ ; & -x\nsecond line é"
STACK = PartialStack("2.22.1")
WSL_KERNEL = "6.6.87.2-microsoft-standard-WSL2"
BEFORE = {"LD_LIBRARY_PATH": "/mine", "TF_FORCE_GPU_ALLOW_GROWTH": "false", "XLA_FLAGS": ""}


@scenario
def prefix(project):
    """A build in a home with an awkward name, with an awkward variable and a package that has its own activation."""
    project.append(
        MANIFEST, f'conda = ["tool=1.0=h0*"]\n[environments.tf-gpu.variables]\nAWKWARD = {json.dumps(AWKWARD)}\n'
    )
    project.variables |= {"ENVBUILDER_HOME": str(project.home / "it's a $home"), "LD_LIBRARY_PATH": "/mine"}
    return Path(project.create().json["prefix"]).resolve()


@scenario
def under_run(prefix, user):
    return json.loads(user.python(SHOW_VARIABLES)) | {"prefix": prefix}


def variables_after(prefix, *phases):
    script = "".join(f'. "$0/etc/conda/{phase}.d/envbuilder.sh"; ' for phase in phases) + "env -0"
    listed = subprocess.check_output(["sh", "-euc", script, prefix], env=BEFORE, text=True)
    return dict(entry.split("=", 1) for entry in listed.split("\0") if entry and not entry.startswith("PWD="))


def test_our_libraries_come_before_the_users(under_run):
    assert under_run["LD_LIBRARY_PATH"] == f"{under_run['prefix']}/.envbuilder/lib:/mine"


def test_xla_is_pointed_to_its_tools_in_its_own_quoting(under_run):
    assert under_run["XLA_FLAGS"] == f'--xla_gpu_cuda_data_dir="{under_run["prefix"]}/.envbuilder/cuda"'


@pytest.mark.parametrize(
    ("name", "value"), [("AWKWARD", AWKWARD), ("TF_FORCE_GPU_ALLOW_GROWTH", "true"), ("PYTHONNOUSERSITE", "1")]
)
def test_the_manifests_variables_and_our_defaults_are_set(under_run, name, value):
    assert under_run[name] == value


def test_a_packages_own_activation_runs(under_run):
    assert under_run["TOOL_HOME"] == f"{under_run['prefix']}/share"


def test_running_writes_nothing_into_the_prefix(prefix, user):
    before = sorted(prefix.rglob("*"))
    assert user.can_import("json, six") and sorted(prefix.rglob("*")) == before


def test_cudas_libraries_and_tools_are_gathered_where_the_variables_point(prefix, user):
    assert {path.name for path in (prefix / ".envbuilder/lib").iterdir()} >= {"libcudnn.so.9", "libcublas.so.12"}
    assert (prefix / ".envbuilder/cuda/bin/ptxas").read_text() == "tool"


def test_a_shell_gets_the_same_text(prefix, user):
    shown = user("shell", feed=f"python -c '{SHOW_VARIABLES}'", env={"SHELL": "/bin/bash"})
    assert shown.json["AWKWARD"] == AWKWARD


def test_condas_activation_agrees_with_run(under_run, user):
    active, names = variables_after(under_run["prefix"], "activate"), ("LD_LIBRARY_PATH", "XLA_FLAGS", "AWKWARD")
    assert [active[name] for name in names] == [under_run[name] for name in names]


def test_a_default_gives_way_to_the_users_value(prefix, user):
    assert variables_after(prefix, "activate")["TF_FORCE_GPU_ALLOW_GROWTH"] == "false"


def test_deactivation_undoes_even_a_double_activation(prefix, user):
    assert variables_after(prefix, "activate", "activate", "deactivate") == BEFORE


def test_our_folder_for_xla_comes_after_a_stale_one_since_the_last_counts(under_run, user):
    stale = "--xla_gpu_cuda_data_dir=/usr/local/cuda-10"
    flags = json.loads(user.python(SHOW_VARIABLES, env={"XLA_FLAGS": stale}))["XLA_FLAGS"]
    assert flags == f"{stale} {under_run['XLA_FLAGS']}"


def test_the_manifests_own_folder_for_xla_is_left_alone(prefix):
    own = {"XLA_FLAGS": "--xla_gpu_cuda_data_dir=/opt/cuda"}
    assert activation.activated(prefix, own, {}, STACK)["XLA_FLAGS"] == own["XLA_FLAGS"]


def test_a_system_cuda_in_the_users_bashrc_comes_after_ours(prefix, user):
    (user.home / ".bashrc").write_text(SYSTEM_CUDA_FIRST)
    shown = user("shell", feed=f"python -c '{SHOW_VARIABLES}'", env={"SHELL": interactive("bash", user.home)}).json
    assert_ours_win(shown, prefix)


@pytest.mark.parametrize("has_driver", [True, False])
def test_a_driver_that_the_loader_does_not_know_of_is_put_on_its_path(tmp_path, monkeypatch, has_driver):
    if ctypes.util.find_library("cuda"):
        pytest.skip("the loader knows a driver here")
    folder = tmp_path / "driver's lib64"
    monkeypatch.setattr(activation, "DRIVER_FOLDERS", [str(folder)])
    activation.prepare(tmp_path, {}, STACK)  # as in an image that is built elsewhere
    write_files(folder, {"libcuda.so.1" if has_driver else "other": ""})
    expected = f"{tmp_path}/.envbuilder/lib:/mine" + (f":{folder}" if has_driver else "")
    assert variables_after(tmp_path, "activate")["LD_LIBRARY_PATH"] == expected
    assert activation.activated(tmp_path, {}, BEFORE, STACK)["LD_LIBRARY_PATH"] == expected


def test_such_a_folder_never_hides_the_driver_that_the_loader_knows(tmp_path, monkeypatch):
    write_files(tmp_path, {"stale/libcuda.so.1": "", "ld.so.cache": "\0libcuda.so.1\0/usr/lib/libcuda.so.1\0"})
    monkeypatch.setattr(activation, "DRIVER_FOLDERS", [str(tmp_path / "stale")])
    monkeypatch.setattr(activation, "LOADER_CACHE", tmp_path / "ld.so.cache")
    assert activation.activated(tmp_path, {}, BEFORE, STACK)["LD_LIBRARY_PATH"].endswith(":/mine")


@pytest.mark.parametrize(
    ("kernel", "release", "allocator"),
    [(WSL_KERNEL, "2.22.1", "cuda_malloc_async"), (WSL_KERNEL, "2.21.0", None), ("6.8.0", "2.22.1", None)],
)
def test_under_wsl_a_release_that_needs_it_gets_another_allocator(tmp_path, monkeypatch, kernel, release, allocator):
    monkeypatch.setattr(probe, "read_kernel_release", lambda: kernel)
    assert activation.activated(tmp_path, {}, {}, PartialStack(release)).get("TF_GPU_ALLOCATOR") == allocator


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ({"tensorflow": "2.22.1"}, {"TF_FORCE_GPU_ALLOW_GROWTH", "TF_GPU_ALLOCATOR", "XLA_FLAGS"}),
        ({"torch": "2.22.0"}, {"KERAS_BACKEND"}),
        ({"jax": "0.12.1"}, {"KERAS_BACKEND", "XLA_FLAGS"}),
        ({"torch": "2.16.0", "jax": "0.12.1"}, {"XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_FLAGS"}),
    ],
)
def test_each_stack_gets_the_variables_of_its_own_frameworks(tmp_path, monkeypatch, versions, expected):
    monkeypatch.setattr(probe, "read_kernel_release", lambda: WSL_KERNEL)
    (tmp_path / ".envbuilder/cuda").mkdir(parents=True)
    variables = activation.activated(tmp_path, {}, {}, PartialStack().with_versions(versions))
    assert {name for name in variables if name.startswith(("TF_", "XLA_", "KERAS_"))} == expected


def test_cuda_13s_one_folder_is_gathered(tmp_path):
    names = ["lib/libcublas.so.13", "bin/ptxas", "nvvm/libdevice/libdevice.10.bc"]
    write_files(tmp_path / "lib/python3.13/site-packages/nvidia/cu13", dict.fromkeys(names, ""))
    activation.prepare(tmp_path, {}, PartialStack(jax="0.12.1"))
    linked = {path.name for path in (tmp_path / ".envbuilder").rglob("*") if path.is_symlink() and path.exists()}
    assert linked == {"libcublas.so.13", "ptxas", "libdevice.10.bc"}
