"""The generated definitions, built by buildah and Apptainer with real TensorFlow for a CPU target; and the hook."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.images import Buildah, serving
from tests.support.local import commit_all, make_package
from tests.support.real import built_wheel, conda_programs, installed_from, sh
from tests.support.user import MANIFEST, ROOT

pytestmark = pytest.mark.real

PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "own"
version = "1"
dependencies = ["tqdm"]

[tool.envbuilder.environments.tf-gpu]
follow = "pyproject.toml"
pip = ["-e .", "far @ git+ADDRESS/far/.git"]
variables = { GREETING = "it's $HOME" }

[tool.envbuilder.targets.ci]
gpus = "none"
os = "linux"
"""
COMPUTE = "import os, far, tqdm, tensorflow as tf; print(int(tf.reduce_sum([1, 2])), far.value, os.environ['GREETING'])"
COMPUTED = "3 1 it's $HOME\n"
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]  # as on a cluster, with no privilege


@pytest.fixture(scope="module")
def open_folder():
    """A folder that another user can enter, which pytest's are not."""
    if os.getuid() != 0 or not (shutil.which("buildah") and shutil.which("debootstrap")):
        pytest.skip("needs root, and Debian's buildah and debootstrap")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def programs(open_folder):
    return conda_programs(open_folder / "programs", "apptainer", "micromamba") / "bin"


@pytest.fixture(scope="module")
def buildah(open_folder, programs):
    (open_folder / "buildah").mkdir()
    builder = Buildah(open_folder / "buildah")
    builder.make_bases(programs / "micromamba")
    yield builder
    builder.delete()


@pytest.fixture(scope="module")
def team(from_wheel, open_folder):
    """A locked and exported project with an editable package and one from git. `wheel` is envbuilder's address."""
    served = open_folder / "served"
    make_package(served / "far", "far")
    commit_all(served / "far")
    sh("git", "update-server-info", cwd=served / "far")
    user = from_wheel("containers")
    with serving(served) as address:
        user.wheel = f"{address}/{built_wheel(served).name}"
        user.write("pyproject.toml", PYPROJECT.replace("ADDRESS", address))
        user.write("src/own.py", "value = 1")
        user("init", "--docker")
        user("lock")
        (user.exported,) = (Path(path).parent for path in user("export", "--json").json["files"] if "apptainer" in path)
        yield user


def test_an_edit_of_the_code_rebuilds_only_the_last_small_layers(team, buildah):
    netrc = team.folder / "netrc"
    netrc.write_text("machine example.org login alice password s3cret\n")
    team.write(".env", "TOKEN=s3cret")

    def build():
        options = [f"--build-arg=ENVBUILDER={team.wheel}", f"--secret=id=netrc,src={netrc}"]
        return buildah.build(team.project, "python", "project", *options)

    before = build()
    team.write("src/own.py", "value = 2")
    team.replace("pyproject.toml", 'version = "1"', 'version = "2"')
    after = build()
    assert before[:-2] == after[:-2] and before[-2:] != after[-2:]
    assert buildah.run("project", "python", "-c", f"{COMPUTE}; import own; print(own.value)") == f"{COMPUTED}2\n"
    assert buildah.run("project", "sh", "-c", "grep -rls s3cret /root /project; true") == ""

    sizes = buildah.layer_sizes()
    assert sum(sizes[layer] for layer in after[-2:]) < 20_000_000 < 500_000_000 < sizes[after[-3]]
    buildah("rmi", "localhost/project")
    buildah("rmi", "--prune")


def test_the_exported_dockerfile_gives_an_image_that_computes(team, buildah):
    buildah.build(team.exported, "micromamba", "exported")
    assert buildah.run("exported", "python", "-c", COMPUTE) == COMPUTED
    buildah("rmi", "localhost/exported")


def test_apptainer_builds_and_runs_the_definition_without_privilege(team, buildah, programs, open_folder):
    folder = Path(shutil.copytree(team.exported, open_folder / "cluster"))
    buildah("push", "localhost/micromamba", f"docker-archive:{folder}/base.tar")
    definition = (folder / "apptainer.def").read_text()
    own_base = "Bootstrap: docker-archive\nFrom: base.tar"
    (folder / "apptainer.def").write_text(re.sub(r"Bootstrap: docker\nFrom: .*", own_base, definition))
    assert own_base in (folder / "apptainer.def").read_text()
    sh("chown", "-R", "nobody:nogroup", folder)

    def apptainer(*arguments):
        variables = {"HOME": str(folder), "PATH": f"{programs}:/usr/sbin:/usr/bin:/sbin:/bin"}
        return sh(*AS_NOBODY, "apptainer", *arguments, cwd=folder, env=variables)

    apptainer("build", "--sandbox", "image", "apptainer.def")
    assert apptainer("run", "image", "python", "-c", COMPUTE) == COMPUTED
    assert apptainer("exec", "image", "python", "-c", COMPUTE) == COMPUTED


def test_pre_commit_refuses_a_commit_whose_locks_are_stale(from_wheel, tmp_path):
    pre_commit = installed_from("pre-commit", tmp_path / "venv").with_name("pre-commit")
    revision = sh("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    lines = re.search(r"(?s)```yaml\n(repos:.*?)```", (ROOT / "docs/containers.md").read_text())[1]
    user = from_wheel("hook")
    user.write(".pre-commit-config.yaml", lines.replace("URL", str(ROOT)).replace("TAG", revision))
    user("lock", "tf-gpu", "--gpu", "none")
    commit_all(user.project)

    def hook():
        variables = user.variables | {"PRE_COMMIT_HOME": str(tmp_path / "hooks")}
        return subprocess.run([pre_commit, "run"], cwd=user.project, env=variables, capture_output=True, text=True)

    passed = hook()
    assert passed.returncode == 0 and "Passed" in passed.stdout, passed.stdout
    user.replace(MANIFEST, "[environments.tf-gpu]", '[environments.tf-gpu]\npip = ["tqdm"]')
    sh("git", "add", MANIFEST, cwd=user.project)
    failed = hook()
    assert failed.returncode == 1 and "lock-stale" in failed.stdout

    (user.project / "FOLDER").mkdir()
    sh("git", "mv", MANIFEST, "locks", "FOLDER", cwd=user.project)
    entry = re.search(r"`(entry: .*?)`", (ROOT / "docs/containers.md").read_text())[1]
    user.append(".pre-commit-config.yaml", f"        {entry}\n")
    sh("git", "add", ".", cwd=user.project)
    assert "lock-stale" in hook().stdout
