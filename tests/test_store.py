"""The store knows itself by identity, and deletes only what it made and nobody uses."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.user import mounted

INSTALL = ("install", "--no-verify", "--json")
WHOLE = "import six; print('whole')"
# Root without the powers that let it ignore permissions, which is what another user is.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner", "--inh-caps=-all"]


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)
    return {"ENVBUILDER_HOME": str(target)}


def rename_project(user):
    user.project = user.project.rename(user.project.with_name("renamed"))


def test_two_spellings_of_a_home_are_one_home(project, tmp_path):
    project.store.mkdir()
    (tmp_path / "link").symlink_to(project.store)
    through_link = {"ENVBUILDER_HOME": str(tmp_path / "link")}
    project("create", "--no-verify", env=through_link)
    assert project(*INSTALL).json["changed"] is False
    project("clean")
    assert project.python(WHOLE) == project.python(WHOLE, env=through_link) == "whole"
    project(*INSTALL, "--rebuild")
    project("clean", env=through_link)
    assert (project.python(WHOLE), len(list(project.store.glob("envs/*/g[0-9]")))) == ("whole", 1)


@pytest.mark.parametrize("where", [[], ["--prefix", "env"]], ids=["in the home", "with --prefix"])
def test_a_copy_of_a_home_never_touches_the_original(project, tmp_path, where):
    project("create", "--no-verify", *where)
    project(*INSTALL, "--rebuild")
    builds = [*project.store.glob("envs/*/g[0-9]"), *project.project.glob(".env.envbuilder/g[0-9]")]
    big = copy(project.store, tmp_path / "big")
    project("clean", env=big)
    project(*INSTALL, env=big)
    assert project.prefix(env=big).is_relative_to(tmp_path / "big")
    project("remove", env=big)
    assert (len(builds), all(build.exists() for build in builds)) == (2, True)
    assert (project(*INSTALL).json["changed"], list(tmp_path.glob("big/envs/*"))) == (False, [])


def test_a_moved_home_builds_again_from_its_cache(installed, registry, tmp_path):
    moved = {"ENVBUILDER_HOME": str(installed.store.rename(tmp_path / "moved"))}
    assert installed("verify", "--json", env=moved, status=1).json["code"] == "environment-moved"
    assert "envbuilder install" in installed("run", "--", "true", env=moved, status=1).err
    registry.requests.clear()
    assert "environment-moved" in installed(*INSTALL, env=moved).codes()
    installed("clean", env=moved)
    assert (installed.python(WHOLE, env=moved), registry.requests) == ("whole", [])
    assert len(list(tmp_path.glob("moved/envs/*/g[0-9]"))) == 1 and not installed.store.exists()


def test_a_moved_home_keeps_its_builds_elsewhere(project, tmp_path):
    project("create", "--no-verify", "--prefix", "env")
    moved = {"ENVBUILDER_HOME": str(project.store.rename(tmp_path / "moved"))}
    assert project(*INSTALL, env=moved).json["changed"] is False
    project("remove", env=moved)
    assert sorted(path.name for path in project.project.iterdir()) == ["envbuilder.toml", "locks"]


def test_a_renamed_projects_environment_is_an_orphan_that_goes_on_request(installed):
    rename_project(installed)
    installed(*INSTALL)
    assert sorted(row["orphaned"] for row in installed.environments()) == [False, True]
    assert "orphan" in installed("list").out
    assert installed("clean", "--json").codes() == ["environment-orphaned"]
    assert len(installed.environments()) == 2
    assert installed("clean", "--orphans", "--json").json["freed_bytes"] > 0
    assert [row["orphaned"] for row in installed.environments()] == [False]
    assert (len(list(installed.store.glob("envs/*"))), installed.python(WHOLE)) == (1, "whole")


def test_a_project_that_left_a_link_behind_keeps_its_environment(installed):
    old = installed.project
    rename_project(installed)
    old.symlink_to(installed.project)
    assert installed(*INSTALL).json["changed"] is False
    old.unlink()
    assert ([row["orphaned"] for row in installed.environments()], installed.python(WHOLE)) == ([False], "whole")
    shutil.copytree(installed.project, old)
    assert installed("remove", "--json", cwd=old, status=1).json["code"] == "not-installed"
    assert installed(*INSTALL, cwd=old).json["changed"] is True and len(installed.environments()) == 2


def test_a_stamp_dangles_once_the_project_is_renamed(installed):
    installed(*INSTALL, "--stamp", "stamps/installed")
    assert (installed.project / "stamps/installed").exists()
    rename_project(installed)
    assert not (installed.project / "stamps/installed").exists()


def test_a_prefix_in_the_project_is_ignored_by_git_and_survives_a_rename(project):
    project("create", "--no-verify", "--prefix", "env")
    subprocess.run("git init -q && git add -A", shell=True, cwd=project.project, check=True)
    assert b".env.envbuilder" not in subprocess.check_output(["git", "ls-files"], cwd=project.project)
    rename_project(project)
    assert project(*INSTALL, "--prefix", "env").json["prefix"] == str(project.project / "env")
    project("clean", "--orphans")
    assert (project.python(WHOLE), len(list(project.project.glob(".env.envbuilder/g[0-9]")))) == ("whole", 1)


def test_another_projects_prefix_is_not_taken(project, tmp_path):
    project("create", "--no-verify", "--prefix", tmp_path / "env")
    other = shutil.copytree(project.project, tmp_path / "other")
    for _ in range(2):  # with its link, and without
        assert project(*INSTALL, "--prefix", tmp_path / "env", cwd=other, status=2).json["code"] == "path-taken"
        (tmp_path / "env").unlink(missing_ok=True)


def test_remove_reaches_another_project_only_by_name(installed, tmp_path):
    assert installed("remove", "--json", cwd=tmp_path, status=2).json["code"] == "environment-ambiguous"
    (row,) = installed.environments()
    installed("remove", row["id"], cwd=tmp_path)
    assert installed.environments() == []


def test_the_users_own_files_in_the_home_stay(installed):
    (folder,) = installed.store.glob("envs/*")
    names = ["conda/envs/thesis/a", "conda/pkgs/a-1-0/info/index.json", "conda/b-1-0/a", "uv/notes", "repodata/a.json"]
    theirs = [*(installed.store / "cache" / name for name in names), folder / "notes", folder.with_name("x") / "g1/a"]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    installed("clean")
    installed("remove")
    left = [path for path in installed.store.rglob("*") if path.is_file() and path.stat().st_size > 200]
    assert (all(path.exists() for path in theirs), left) == (True, [])


@pytest.mark.parametrize("command", ["clean", "remove"])
@pytest.mark.parametrize("started", ["by run", "directly"])
def test_a_build_is_spared_while_a_job_runs_in_it(installed, command, started):
    code, old = "print(flush=True); input(); import six; print('whole')", installed.prefix()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    if started == "by run":
        job = installed.start("run", "--", "python", "-c", code, **pipes)
    else:
        job = subprocess.Popen([old / "bin/python", "-c", code], **pipes)
    job.stdout.readline()
    installed(*INSTALL, "--rebuild")
    # A job on another node is not among this one's processes.
    elsewhere = mounted("mount -t tmpfs none /proc/" + str(job.pid), installed.home) if started == "by run" else ()
    assert installed(command, "--json", wrapper=elsewhere).codes() == ["build-in-use"]
    assert job.communicate(b"\n")[0] == b"whole\n"
    assert installed("clean", "--json").codes() == [] and not old.exists()
    assert len(list(installed.store.glob("envs/*"))) == len(installed.environments()) == (command == "clean")


def test_an_environment_outlives_the_cache_whatever_uv_is_told(project):
    project("create", "--no-verify", env={"UV_LINK_MODE": "symlink"})
    project("clean")
    assert (project.python(WHOLE), list(project.store.glob("cache/uv/archive*"))) == ("whole", [])


def test_clean_spares_the_cache_that_a_build_links_into(installed):
    """As release 1 made them with UV_LINK_MODE=symlink."""
    (metadata,) = installed.prefix().glob("lib/*/site-packages/six-*/METADATA")
    metadata.unlink()
    metadata.symlink_to(next(installed.store.glob("cache/uv/archive*/*/six-*/METADATA")))
    installed("clean")
    assert metadata.exists()


@pytest.mark.parametrize("command", ["remove", "clean"])
@pytest.mark.parametrize("fill", ["cat /dev/zero > $0/full", "i=0; while true > $0/full$i; do i=$((i+1)); done"])
def test_space_is_freed_on_a_full_disk(installed, command, fill):
    installed(*INSTALL, "--rebuild")
    for lock in (*installed.store.glob("locks/*"), installed.store / "cache/users/gate"):
        lock.unlink(missing_ok=True)
    copy(installed.store, installed.home / "saved")
    script = 'mount -t tmpfs -o size=40m,nr_inodes=2000 none "$0"; cp -a "$0/../saved/." "$0"'
    wrapper = mounted(f"{script}; ({fill}) 2>/dev/null || true", installed.store)
    assert installed(command, "--json", wrapper=wrapper).json["freed_bytes"] > 0


def hand_to_another_user(user, mode):
    """Make all that is in the home another user's, as their umask would leave it, and the home itself everyone's."""
    if sys.platform != "linux" or os.getuid() != 0 or subprocess.run([*UNPRIVILEGED, "true"], check=False).returncode:
        pytest.skip("only root can act as two users")
    subprocess.run(["chown", "-hR", "nobody:65534", user.store], check=True)
    subprocess.run(["chmod", "-R", mode, user.store], check=True)
    user.store.chmod(0o1777)
    return {"wrapper": UNPRIVILEGED}


def test_a_second_user_of_a_home_runs_what_is_there_and_builds_their_own(installed):
    theirs, second = installed.prefix(), hand_to_another_user(installed, "go=rX")
    assert (installed(*INSTALL, **second).json["changed"], installed.prefix(**second)) == (False, theirs)
    assert installed("remove", "--json", status=1, **second).json["code"] == "access-denied"
    installed("create", "--with", "pandas", "--no-verify", **second)
    assert installed.python("import pandas; print('there')", **second) == "there"
    installed("clean", **second)
    installed("remove", **second)
    assert installed.prefix(**second) == theirs


def test_a_second_user_is_told_of_what_they_may_not_see(installed):
    second = hand_to_another_user(installed, "go=")
    listed = installed("list", **second).out
    assert "closed to you by nobody" in listed and "no environments" not in listed
    installed(*INSTALL, **second)
    assert installed.python(WHOLE, **second) == "whole"


def test_a_copy_of_a_moved_home_leaves_its_builds_elsewhere_and_its_kernel(project, tmp_path):
    project("create", "--no-verify", "--prefix", "env")
    project.variables["ENVBUILDER_HOME"] = str(project.store.rename(tmp_path / "moved"))
    project(*INSTALL)
    project("remove", env=copy(tmp_path / "moved", tmp_path / "big"))
    assert project.python(WHOLE) == "whole"
    project("create", "--no-verify", "--kernel")
    project("remove", env=copy(tmp_path / "moved", tmp_path / "bigger"))
    assert list(project.home.glob(".local/share/jupyter/kernels/*/kernel.json"))


def test_a_copy_does_not_delete_builds_whose_home_cannot_be_told(project, tmp_path):
    """As release 1 left them with --prefix and ENVBUILDER_CACHE."""
    project("create", "--no-verify", "--prefix", "env", env={"ENVBUILDER_CACHE": str(tmp_path / "elsewhere")})
    (project.project / ".env.envbuilder/.envbuilder-owner.json").unlink()
    big = copy(project.store, tmp_path / "big")
    os.utime(next(tmp_path.glob("big/envs/*/state.json")), (0, 0))  # as if it had been copied some time later
    project(*INSTALL, env=big)
    project("remove", env=big)
    assert (project.project / "env/bin/python").exists()
    project("remove")
    assert not os.path.lexists(project.project / "env")
