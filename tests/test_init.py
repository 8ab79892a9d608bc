"""init, and real make in the project that it writes."""

import shlex
import subprocess
import sys
import time

import pytest

from tests.support.registry import PYTHON


@pytest.fixture
def spaced(user):
    user.project = user.project / "my project"
    user.project.mkdir()
    return user


def make(user, *goals, status=0):
    command = [
        "make",
        f"ENVBUILDER={shlex.quote(sys.executable)} -m envbuilder",
        "ENVBUILDER_FLAGS=--no-verify",
        *goals,
    ]
    done = subprocess.run(command, cwd=user.project, env=user.variables, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_make_follows_the_files(spaced):
    spaced("init", "--python", PYTHON)
    make(spaced, "check", status=2)
    assert "is ready" in make(spaced, "env")
    again = make(spaced, "env")
    assert "is up to date" in again and "envbuilder lock" not in again
    time.sleep(0.02)
    spaced.write("envbuilder.toml", spaced.read("envbuilder.toml") + 'pip = ["pandas"]\n')
    assert "+ pandas" in make(spaced, "env")
    assert spaced.python("import pandas; print('there')") == "there"
    spaced("remove")
    assert "is ready" in make(spaced, "env")
    make(spaced, "check")
    assert "GPU not verified" in make(spaced, "verify", status=2)


def test_an_existing_makefile_keeps_its_bytes_and_goals_and_twice_is_once(spaced):
    mine = b"# caf\xe9\nall:\n\t@echo mine\ncheck lint: all\n\t@echo my check"
    spaced.write("Makefile", mine)
    spaced.write("Dockerfile", "FROM mine\n")
    notes = spaced("init", "--github", "--docker").out
    assert "ours is `envbuilder-check`" in notes and "Dockerfile is yours" in notes
    once = spaced.tree()
    assert once["Makefile"].startswith(mine) and once["Dockerfile"] == b"FROM mine\n"
    assert spaced("init", "--github", "--docker", "--json").json["files"] == [] and spaced.tree() == once
    assert (make(spaced), make(spaced, "check")) == ("mine\n", "mine\nmy check\n")


def test_importing_replaces_stale_pins_and_says_so(cli, tmp_path):
    (tmp_path / "more.txt").write_text("pandas>=1  # tables\nKeras==2.2.4\n--extra-index-url https://u:p@example.org\n")
    conda = "[python=3.9, cudatoolkit=10.0, tensorflow-gpu=1.15, ffmpeg=6.1=h123_0, pip, {pip: [-r more.txt, nvidia-cudnn-cu11]}]"
    (tmp_path / "environment.yml").write_text(
        f"name: old\nchannels: [defaults]\ndependencies: {conda}\nvariables: {{A: 1.10}}\n"
    )
    said = cli("init", "--from", "environment.yml").out
    assert all(
        f"replaced {name}" in said
        for name in ("cudatoolkit=10.0", "tensorflow-gpu=1.15", "Keras==2.2.4", "nvidia-cudnn-cu11")
    )
    manifest = (tmp_path / "envbuilder.toml").read_text()
    assert manifest.endswith(
        'python = "3.9"\nconda = ["ffmpeg=6.1"]\npip = ["pandas>=1"]\n\n[environments.tf-gpu.variables]\nA = "1.10"\n'
    )
    assert "u:p" not in said + manifest
    assert cli("init", "--from", "environment.yml", "--json").json["files"] == []
    assert cli("plan", "--gpu", "T4", "--json").json["pins"]["tensorflow"] == "2.20.0"


def test_saving_a_target_adds_it_to_the_environment(cli, tmp_path):
    cli("init", "--gpu", "T4")
    for _ in range(2):
        cli("detect", "--gpu", "Tesla K80", "--driver", "470.82", "--save")
    assert 'targets = ["t4", "k80"]' in (tmp_path / "envbuilder.toml").read_text()
    assert cli("plan", "tf-gpu", "--json").json["pins"]["tensorflow"] == "2.11.1"


def test_make_installs_again_in_a_renamed_project(spaced):
    spaced("init", "--python", PYTHON)
    make(spaced, "env")
    spaced.project = spaced.project.rename(spaced.project.with_name("renamed"))
    assert "is ready" in make(spaced, "env")
