"""export: the lock in the forms that other tools read."""

import re
import sys
from pathlib import Path

import pytest
import tomlkit
import yaml
from packaging.pylock import Pylock
from uv import find_uv_bin

from tests.support.archives import wheel
from tests.support.local import commit_all, make_package
from tests.support.real import sh
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST

FOR_ANY_SYSTEM = ("conda-lock.yml", "explicit.txt", "requirements.txt", "pylock.toml")
CONTAINERS = ("Dockerfile", "apptainer.def")


@scenario
def exported(locked):
    return locked("export", "-o", "out", "--json")


def test_it_writes_a_file_for_each_tool(exported):
    names = [Path(path).name for path in exported.json["files"]]
    assert set(names) == {*FOR_ANY_SYSTEM, *CONTAINERS, "job.sbatch", "link-cuda.sh"}


def test_conda_packages_come_after_what_they_need(exported, user):
    explicit = user.read("out/explicit.txt")
    assert explicit.index("/python-") < explicit.index("/pip-")


def test_the_batch_script_starts_as_slurm_demands(exported, user):
    assert user.read("out/job.sbatch").startswith("#!/bin/sh\n")


def test_a_file_of_the_users_is_kept(locked):
    locked.write("export/tf-gpu/Dockerfile", "FROM mine\n")
    refused = locked("export", "--json", status=1)
    assert refused.code == "file-in-the-way" and "Dockerfile" in refused.error
    assert locked.read("export/tf-gpu/Dockerfile") == "FROM mine\n"


def test_a_gpu_locks_containers_get_the_driver_and_cuda(exported, user):
    assert "NVIDIA_VISIBLE_DEVICES" in user.read("out/Dockerfile") and "--nv" in user.read("out/apptainer.def")
    assert all(re.search(r"sh \S+/link-cuda.sh", user.read(f"out/{name}")) for name in CONTAINERS)
    assert exported.codes() == []


def read_pylock(path):
    """Raises unless the file is as PEP 751 says."""
    return Pylock.from_dict(tomlkit.parse(path.read_text()).unwrap())


def install_with_uv(user, pylock, *options):
    """Install a pylock.toml into a new virtual environment with stock uv, and return that one's Python."""
    venv = user.folder / "stock"
    sh(find_uv_bin(), "venv", "--clear", "--python", sys.executable, venv, env=user.variables)
    sh(find_uv_bin(), "pip", "install", "--python", venv, "-r", pylock, *options, env=user.variables, cwd=user.folder)
    return venv / "bin/python"


def installed_in(python):
    code = "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))"
    return set(sh(python, "-c", code).split())


def test_stock_uv_installs_exactly_the_pip_part_from_the_pylock(exported, user):
    entries = yaml.safe_load(user.read(LOCK))["package"]
    pip_part = [(entry["name"], entry["version"]) for entry in entries if entry["manager"] == "pip"]
    assert len(read_pylock(user.project / "out/pylock.toml").packages) == len(pip_part) > 10
    python = install_with_uv(user, user.project / "out/pylock.toml")
    assert installed_in(python) == {f"{name}=={version}" for name, version in pip_part}


def test_stock_uv_refuses_a_file_that_is_not_the_locked_one(exported, user, registry):
    registry.replace_wheel("six", "1.16", content={"six.py": "other = True"})
    with pytest.raises(AssertionError, match=r"(?i)hash mismatch"):
        install_with_uv(user, user.project / "out/pylock.toml")


@scenario
def with_sources(project, registry):
    """An export with each kind of package that is not a wheel from an index."""
    repository = project.folder / "repository"
    make_package(repository / "inner", "far")
    commit_all(repository)
    make_package(project.project / "libs/a b", "own")
    make_package(project.project / "libs/near", "near")
    registry.add_source("built", "1.0")
    filename, data = wheel("direct", "1.0")
    registry.files[filename] = data
    project.write(f"wheels/{wheel('kept', '1.0')[0]}", wheel("kept", "1.0")[1])
    from_git = f"far @ git+{repository.as_uri()}#subdirectory=inner"
    direct = f"direct @ {registry.url}/packages/{filename}"
    project("add", "-e", "./libs/a b", "./libs/near", "built", from_git, direct, "./wheels/kept-1.0-py3-none-any.whl")
    return project("export", "--json")


@pytest.mark.slow
def test_stock_uv_installs_git_source_and_local_packages_from_the_pylock(with_sources, user):
    path = user.project / "export/tf-gpu/pylock.toml"
    by_name = {package.name: package for package in read_pylock(path).packages}
    assert by_name["far"].vcs.subdirectory == "inner" and by_name["own"].directory.editable
    assert by_name["built"].sdist and by_name["direct"].archive and by_name["kept"].archive.path
    installed = installed_in(install_with_uv(user, path))
    assert installed >= {"far==1", "own==1", "near==1", "built==1.0", "direct==1.0", "kept==1.0"}


@pytest.mark.slow
def test_stock_pip_reads_the_unhashed_lines(with_sources, user):
    user.replace("export/tf-gpu/requirements-unhashed.txt", "file:///", "file://localhost/")  # as pip before 24 needs
    venv = user.folder / "stock"
    sh(sys.executable, "-m", "venv", venv)
    command = [venv / "bin/python", "-m", "pip", "install", "--no-deps", "-r", "requirements-unhashed.txt"]
    sh(*command, cwd=user.project / "export/tf-gpu", env=user.variables)
    assert installed_in(venv / "bin/python") >= {"far==1", "own==1", "near==1", "kept==1.0"}


@pytest.mark.slow
def test_containers_get_the_tools_for_sources_and_what_they_lack_is_said(with_sources, user):
    for name in CONTAINERS:
        assert re.search(r"(?s)build-essential git.*'far @ git\+file:", user.read(f"export/tf-gpu/{name}"))
    assert with_sources.codes("warning") == ["export-incomplete"] * 2


@pytest.mark.slow
def test_files_of_an_earlier_lock_go_and_the_users_stay(locked):
    locked("export")
    locked.write("export/tf-gpu/notes.txt", "mine")
    locked.write("export/tf-gpu/image.sif", b"\0\xff" * 100)
    locked.write(MANIFEST, '[environments.tf-gpu]\n[targets.pc]\ngpus = ["GTX 1650"]\nos = "windows"\n')
    locked("lock")
    written = {Path(path) for path in locked("export", "--json").json["files"]}
    present = {path for path in (locked.project / "export").rglob("*") if path.is_file()}
    assert {path.name for path in present - written} == {"notes.txt", "image.sif"}
    assert {path.name for path in written} == set(FOR_ANY_SYSTEM)


@scenario
def with_groups(project):
    project.write("pyproject.toml", '[dependency-groups]\ndev = ["pandas"]\n')
    project.append(MANIFEST, 'follow = "pyproject.toml"\n')
    project("lock")
    return project


@pytest.mark.parametrize(("flags", "has_pandas"), [([], True), (["--no-groups"], False)])
@pytest.mark.slow
def test_every_file_has_the_same_dependency_groups(with_groups, flags, has_pandas):
    with_groups("export", "-o", "out", *flags)
    texts = [with_groups.read(f"out/{name}") for name in ("conda-lock.yml", "requirements.txt", "pylock.toml")]
    assert ["pandas" in text for text in texts] == [has_pandas] * 3 and "category: dev" not in texts[0]


@pytest.mark.slow
def test_an_unknown_dependency_group_writes_nothing(with_groups):
    assert "dev" in with_groups("export", "--no-group", "deb", "--json", status=2).error
    assert not (with_groups.project / "export").exists()


@scenario
def for_cpus(project, registry):
    """The export of a project that has only CPU targets, on three platforms."""
    for platform in ("linux-aarch64", "osx-arm64"):
        registry.add_conda("python", f"{PYTHON}.1", platform)
        registry.add_conda("pip", "25.0", platform, ["python"])
    systems = {"pc": 'os = "linux"', "arm": 'os = "linux"\narch = "aarch64"', "mac": 'os = "macos"'}
    project.append(MANIFEST, """variables = { GREETING = "it's $HOME" }\n""")
    project.append(MANIFEST, "".join(f'[targets.{name}]\ngpus = "none"\n{rest}\n' for name, rest in systems.items()))
    project("lock")
    project("export")
    return project.project / "export/tf-gpu"


def test_nothing_for_a_cpu_target_asks_for_a_gpu(for_cpus, user):
    written = user.tree(user.project / "export")
    assert {"tf-gpu/cpu-linux-64/apptainer.def", "tf-gpu/job.sbatch"} <= written.keys()
    assert [name for name, data in written.items() if re.search(rb"NVIDIA|--nv|--gpus|--gres|link-cuda", data)] == []


def test_only_linux_gets_containers_and_each_for_its_own_processor(for_cpus, user):
    assert {path.name for path in (for_cpus / "cpu-osx-arm64").iterdir()} == {*FOR_ANY_SYSTEM, "variables.sh"}
    assert "--platform=linux/arm64" in (for_cpus / "cpu-linux-aarch64/Dockerfile").read_text()
    assert "--platform=linux/amd64" in (for_cpus / "cpu-linux-64/Dockerfile").read_text()


def test_a_pylock_is_for_its_own_platform_only(for_cpus, user):
    mac = {"sys_platform": "darwin", "platform_machine": "arm64"}
    markers = {path.parent.name: read_pylock(path).environments[0] for path in for_cpus.glob("*/pylock.toml")}
    assert [name for name, marker in markers.items() if marker.evaluate(mac)] == ["cpu-osx-arm64"]


def test_the_manifests_variables_reach_a_cpu_target_as_text(for_cpus, user):
    assert sh("sh", "-c", '. ./variables.sh; echo "$GREETING"', cwd=for_cpus / "cpu-linux-64") == "it's $HOME\n"
