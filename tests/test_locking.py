"""lock, add, export and the manifest, with real solvers against the local registry."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from conda_lock.lockfile import parse_conda_lock_file

from tests.support.local import make_package
from tests.support.registry import PYTHON, Registry
from tests.support.simulator import K80, V100

LOCK = "locks/tf-gpu/conda-lock.yml"


def versions(user, path=LOCK):
    return {package.name: package.version for package in parse_conda_lock_file(user.project / path).package}


def test_the_same_inputs_give_the_same_bytes(project, new_user):
    other = new_user("other")
    other.write("envbuilder.toml", project.read("envbuilder.toml"))
    assert project("lock", "--json").json["files"][0] == str(project.project / LOCK)
    other("lock")
    assert project.tree() == other.tree()
    assert str(project.home.parent) not in project.read(LOCK)
    assert all(package.hash.sha256 for package in parse_conda_lock_file(project.project / LOCK).package)


def test_pins_stay_until_they_are_upgraded(project, registry):
    project("lock", "--with", "conda:tool>=1")
    for name in ("six", "numpy"):
        registry.add_wheel(name, "3.0")
    registry.add_conda("tool", "2.0")
    assert project("add", "pandas", "--json").json["changes"] == ["+ pandas 2.0"]
    assert project("lock", "--upgrade", "six", "--json").json["changes"] == ["~ six 1.16 -> 3.0"]
    assert "did you mean 'numpy'" in project("lock", "--upgrade", "nunpy", status=2).err
    assert "~ numpy 2.2.0 -> 3.0\n  ~ tool 1.0 -> 2.0" in project("lock", "--upgrade").out


def test_check_is_offline_and_sees_stale_edited_and_missing(project, registry):
    assert "there is no lock" in project("lock", "--check", status=1).out
    project("lock")
    registry.requests.clear()
    manifest, lock = project.read("envbuilder.toml"), project.read(LOCK)
    project.write("envbuilder.toml", f"# a comment changes nothing\n{manifest}")
    project.write(LOCK, lock.replace("\n", "\r\n"))  # as git checks it out on Windows
    project("lock", "--check")
    project.write("envbuilder.toml", manifest + 'pip = ["pandas"]\n')
    assert "manifest changed" in project("lock", "--check", status=1).out
    assert "lock-stale" in project("install", status=1).err
    project.write("envbuilder.toml", manifest)
    project.write(LOCK, lock.replace("version: 2.2.0", "version: 2.2.1"))
    assert "was edited" in project("lock", "--check", status=1).out
    assert "edited by hand" in project("create", status=1).err
    assert registry.requests == []
    project("lock")
    assert (project.read(LOCK), "2.2.1" in project.read(f"{LOCK}.edited")) == (lock, True)
    (project.project / "locks/tf-gpu/environment.yml").unlink()
    assert "environment.yml is missing" in project("lock", "--check", status=1).out


def test_a_file_of_the_users_is_never_replaced(project):
    project.write("locks/tf-gpu/environment.yml", "name: mine\n")
    before = project.tree()
    assert "not written by envbuilder" in project("create", status=1).err
    assert project.tree() == before
    (project.project / "locks/tf-gpu/environment.yml").rename(project.project / "locks/tf-gpu/notes.txt")
    project("lock")
    assert project.read("locks/tf-gpu/notes.txt") == "name: mine\n"


def test_a_conflicted_or_later_lock_is_named(project):
    project("lock")
    lock = project.read(LOCK)
    project.write(LOCK, lock.replace("package:\n", "package:\n<<<<<<< HEAD\n"))
    assert (
        f"conda-lock.yml:{lock[: lock.index('package:')].count(chr(10)) + 2}: unresolved merge"
        in project("install", status=2).err
    )
    project("lock", "--upgrade")
    assert project.read(LOCK) == lock
    project.write(LOCK, lock.replace("envbuilder.format: '1'", "envbuilder.format: '2'"))
    assert "lock format 2" in project("lock", "--upgrade", status=2).err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["wants-cpu"], "wants-cpu would bring in tensorflow-cpu"),
        (["wants-old-tf"], "wants-old-tf"),
        (["wants-other-cudnn"], "nvidia-cudnn-cu12"),
        (["wants-cuda-13"], "wants-cuda-13 would bring in nvidia-cudnn-cu13"),
        (["--conda", "gpu-tool"], "would bring in cud"),
        (["no-such-package"], "no-such-package"),
    ],
)
def test_a_package_that_would_move_the_stack_is_refused(project, arguments, named):
    project("lock")
    before = project.tree()
    assert named in project("add", *arguments, status=1).err
    assert project.tree() == before


def test_pip_leaves_alone_what_conda_installs(project):
    project("lock", "--with", "conda:six")
    assert [p.manager for p in parse_conda_lock_file(project.project / LOCK).package if p.name == "six"] == ["conda"]


def test_edits_keep_comments_order_and_line_ends(user):
    text = '[project]\nname = "x"  # ours\n\n[tool.envbuilder.environments.tf-gpu]\n# why\nPython = 3.10\n'
    text += 'pip = [\n  "pandas<3",  # tables\n]\n\n[tool.other]\nkey = 1\n'
    user.write("pyproject.toml", text.replace("\n", "\r\n"))
    user("add", "six", "pandas>=2")
    expected = text.replace('"pandas<3",  # tables\n', '"pandas>=2",  # tables\n  "six",\n')
    assert user.tree()["pyproject.toml"].decode() == expected.replace("\n", "\r\n")
    assert versions(user)["python"] == "3.10.1"


def test_targets_that_share_no_stack_get_a_lock_each(user, driver, registry):
    described = {"k80": ("K80", "470.82"), "v100": ("V100", "535.104"), "h100": ("H100", "580.159")}
    targets = "".join(f'[targets.{n}]\ngpus = ["{gpu}"]\ndriver = "{d}"\n' for n, (gpu, d) in described.items())
    user.write("envbuilder.toml", targets)
    user("lock")
    assert versions(user, "locks/tf-gpu/linux-tf2.11/conda-lock.yml")["cudnn"] == "8.1.0.77"
    assert versions(user, "locks/tf-gpu/linux-tf2.22/conda-lock.yml")["nvidia-cudnn-cu12"] == "9.10.2.21"
    for machine, wanted, unwanted in ((K80, "cudatoolkit", "3.13"), (V100, "3.13", "cudatoolkit")):
        registry.requests.clear()
        user("install", "--no-verify", env=driver | machine, status=None)  # these Pythons are empty packages
        assert registry.downloads(wanted) and not registry.downloads(unwanted)
    user.write("envbuilder.toml", user.read("envbuilder.toml").replace('"k80", ', ""))
    user("lock")
    assert sorted(path.name for path in (user.project / "locks/tf-gpu").iterdir()) == [
        "conda-lock.yml",
        "environment.yml",
    ]


def test_a_windows_lock_reads_markers_for_windows(user):
    user("lock", "--gpu", "RTX 3060", "--driver", "27.21.14.6172")
    lock = parse_conda_lock_file(user.project / LOCK)
    assert lock.metadata.platforms == ["win-64"]
    assert {"colorama": "0.4", "tensorflow": "2.10.1", "numpy": "1.26.4", "cudnn": "8.1.0.77"}.items() <= versions(
        user
    ).items()
    assert "win-64 only" in user("install", status=1).err
    user("lock", "--gpu", "T4", "--os", "linux")
    assert versions(user, "locks/tf-gpu/linux-tf2.10/conda-lock.yml")["tensorflow"] == "2.10.1"
    assert "colorama" not in versions(user, "locks/tf-gpu/linux-tf2.10/conda-lock.yml")


@pytest.mark.parametrize("portable", [["--portable"], []])
def test_a_lock_installs_behind_another_mirror(project, new_user, registry, portable):
    project("lock", *portable)
    assert ("127.0.0.1" in project.read(LOCK)) != bool(portable)
    mirror = Registry().copy_from(registry).start()
    colleague = new_user("colleague", mirror)
    colleague.variables["PIP_INDEX_URL"] = mirror.url.replace("127.0.0.1", "localhost") + "/simple"
    shutil.copytree(project.project, colleague.project, dirs_exist_ok=True)
    registry.requests.clear()
    colleague("install", "--no-verify")
    colleague("export")
    mirror.stop()
    assert registry.requests == []
    assert f"{mirror.url}/conda-forge/linux-64/python-" in colleague.read("export/tf-gpu/explicit.txt")
    assert "$" not in colleague.read("export/tf-gpu/conda-lock.yml")


def test_local_editable_and_git_packages(project, new_user, tmp_path):
    make_package(project.project, "own")
    make_package(project.project / "libs" / "a b", "near")
    make_package(tmp_path / "repo", "far")

    def commit():
        for command in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "c"],
        ):
            subprocess.run(["git", *command], cwd=tmp_path / "repo", check=True)

    commit()
    project("add", "-e", "..", "./a b", f"far @ git+{(tmp_path / 'repo').as_uri()}", cwd=project.project / "libs")
    assert str(project.project) not in project.read(LOCK) + project.read("envbuilder.toml")
    (tmp_path / "repo" / "far.py").write_text("value = 2")
    commit()
    project("add", "six")
    colleague = new_user("colleague")
    shutil.copytree(project.project, colleague.project, dirs_exist_ok=True)
    colleague("install", "--no-verify")
    colleague.write("own.py", "value = 3")
    assert (
        colleague.python("import own, near, far, pandas; print(own.value, near.value, far.value)", cwd=tmp_path)
        == "3 1 1"
    )
    colleague.write("pyproject.toml", colleague.read("pyproject.toml").replace('"pandas"', '"pandas", "six"'))
    colleague("lock", "--check", status=1)
    assert project("lock", "--upgrade", "far", "--json").json["changes"] == ["~ far 1 -> another build"]


@pytest.mark.parametrize(
    ("filename", "kind", "within"),
    [("v1.zip", "zip", "python/far"), ("far@1~a.tar.gz", "gztar", ""), ("archive.tar.gz?ref=a/b", "gztar", "far")],
)
@pytest.mark.slow
def test_a_source_archive_at_an_address(project, registry, tmp_path, filename, kind, within):
    make_package(tmp_path / "archive" / "top" / within, "far")
    registry.files[filename.partition("?")[0]] = Path(
        shutil.make_archive(tmp_path / "packed", kind, tmp_path / "archive")
    ).read_bytes()
    url = f"{registry.url}/packages/{filename}" + (f"#subdirectory={within}" if within else "")
    project("create", "--no-verify", "--with", f"far @ {url}")
    assert project.python("import far; print(far.value)") == "1"
    project("export")
    assert f"far @ {url} --hash" in project.read("export/tf-gpu/requirements.txt")


def test_a_lock_from_stock_conda_lock_is_read(project):
    project("lock")
    document = yaml.safe_load(project.read(LOCK))
    del document["metadata"]["custom_metadata"]
    shutil.rmtree(project.project / "locks")
    project.write("theirs-lock.yml", yaml.safe_dump(document))
    assert (
        project("check", "theirs-lock.yml", "--gpu", "K80", "--json", status=1).json["pins"]["tensorflow"] == "2.22.0"
    )
    assert project("install", "--lock", "theirs-lock.yml", "--no-verify", "--json").json["pins"]["python"] == PYTHON


def test_our_own_files_pass_our_own_check(project):
    project("lock", "--gpu", "GTX 1080 Ti", "--driver", "580.65")
    for name in ("conda-lock.yml", "environment.yml"):
        assert project("check", f"locks/tf-gpu/{name}", "--gpu", "6.1", "--json").json["verdict"] == "ok"


def test_export_keeps_the_users_files(project):
    project("lock")
    project.write("export/tf-gpu/Dockerfile", "FROM mine\n")
    assert "Dockerfile is yours" in project("export", status=1).err
    names = [path.rpartition("/")[2] for path in project("export", "-o", "out", "--json").json["files"]]
    assert names == ["Dockerfile", "conda-lock.yml", "explicit.txt", "job.sbatch", "link-cuda.sh", "requirements.txt"]
    explicit = project.read("out/explicit.txt")
    assert explicit.index("/python-") < explicit.index("/pip-")
    assert project.read("out/job.sbatch").startswith("#!/bin/sh\n")
