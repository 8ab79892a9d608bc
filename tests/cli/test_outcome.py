"""What a person is shown after building: the result, how to use it, and each note once."""

import pytest

from tests.support.files import write_script
from tests.support.scenarios import scenario

NOTE = "assumed-gpus"  # which a machine with no GPU gets


@scenario
def created(provable):
    return provable("create")


def test_the_result_comes_before_the_steps_and_the_notes(created):
    assert created.out.startswith("tf-gpu is ready")
    assert created.out.index("envbuilder run") < created.out.index("convolution") < created.out.index(NOTE)


def test_add_does_not_repeat_the_notes_about_the_stack(created, user):
    added = user("add", "pandas")
    assert added.out.startswith("tf-gpu is ready") and NOTE not in added.shown_codes


def test_lock_gives_the_notes_when_it_chooses_and_not_again(project):
    assert NOTE in project("lock").shown_codes
    assert NOTE not in project("add", "pandas").shown_codes


def how_to_use(user, **variables):
    """What `install` shows to someone with nothing on PATH but the folder `bin` in their home."""
    return user("install", "--no-verify", env={"PATH": str(user.home / "bin")} | variables).said


def test_without_conda_the_folder_is_named_and_no_activation(installed):
    said = how_to_use(installed)
    assert installed.environments()[0]["prefix"] in said and "activate" not in said


@pytest.mark.parametrize("program", ["conda", "mamba", "micromamba"])
def test_activation_is_offered_with_the_program_on_path(installed, program):
    write_script(installed.home / "bin" / program, "#!/bin/sh\n")
    assert f" {program} activate {installed.environments()[0]['prefix']}" in how_to_use(installed)


def test_activation_is_offered_after_conda_init(installed):
    assert " conda activate " in how_to_use(installed, CONDA_EXE="/opt/conda/bin/conda")
