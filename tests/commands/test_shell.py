"""shell: the user's own shell, inside the environment."""

from envbuilder.cuda.names import NO_DEVICES
from tests.support.shells import interactive
from tests.support.user import MANIFEST

SH = {"SHELL": "/bin/sh"}


def test_the_shell_finds_the_environments_python(installed):
    inside = installed("shell", feed="python -c 'import sys; print(sys.prefix)'", env=SH)
    assert inside.out.strip() == str(installed.prefix())


def test_an_environment_that_is_behind_is_warned_of(behind):
    assert behind("shell", feed="", env=SH).shown_codes == ["environment-behind"]


def test_the_chosen_gpus_outlast_the_start_up_file_and_the_manifest(project):
    project.append(MANIFEST, '[environments.tf-gpu.variables]\nCUDA_VISIBLE_DEVICES = "0"\n')
    project.create()
    (project.home / ".bashrc").write_text("export CUDA_VISIBLE_DEVICES=3\n")
    bash = {"SHELL": interactive("bash", project.home)}
    shown = project("shell", "--gpus", "none", feed="printenv CUDA_VISIBLE_DEVICES", env=bash)
    assert shown.out.strip() == NO_DEVICES
