"""Every failure has an exit status and a stable code, and bad input is refused before anything is written."""

import os

import pytest


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        (["plan", "--driver", "12.2"], 2, "bad-input"),
        (["plan", "--no-such-option"], 2, "usage"),
        (["install"], 2, "lock-missing"),
        (["remove", "absent"], 2, "environment-unknown"),
        (["lock", "--gpu", "H100", "--tf", "1.15"], 1, "no-stack"),
    ],
)
def test_the_json_of_a_failure_has_its_code(cli, arguments, status, code):
    assert cli(*arguments, "--json", status=status).code == code


@pytest.mark.parametrize("command", ["plan", "create", "lock"])
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--gpu", "RTX 3061"], "GeForce RTX 3060"),
        (["--gpu", "GT 730"], "compute capabilities"),
        (["--driver", "12.2"], "CUDA version"),
        (["--driver", "abc"], "550.54.14"),
        (["--os", "widnows"], "windows"),
        (["--tf", "banana"], "2.10"),
        (["--with", "tensorflow-cpu"], "--tf"),
        (["--with", "--index-url=x"], "--index-url=x"),
        (["../x"], "../x"),
    ],
)
def test_bad_input_is_refused_with_the_way_out(cli, tmp_path, own_home, command, arguments, named):
    refused = cli(command, *arguments, "--json", status=2)
    assert refused.code == "bad-input" and named in refused.error
    assert (list(tmp_path.iterdir()), own_home.exists()) == ([], False)


@pytest.mark.parametrize("command", ["plan", "create", "lock"])
@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        (["--tf", "9.9"], "no-such-release", "2.22"),
        (["--tf", "2.22", "--python", "3.7", "--os", "linux"], "python-unsupported", "without --python"),
        (["--tf", "1.12"], "not-installable", "--tf 1.13"),
    ],
)
def test_a_wish_that_no_stack_meets_is_refused_with_the_way_out(
    cli, tmp_path, own_home, command, arguments, code, named
):
    refused = cli(command, *arguments, "--json", status=1)
    assert code in refused.codes("error") and named in refused.advice
    assert (list(tmp_path.iterdir()), own_home.exists()) == ([], False)


def test_a_deleted_working_folder_is_named(user):
    refused = user("create", "--json", wrapper=["sh", "-c", 'rmdir "$PWD"; "$@"', "sh"], status=1)
    assert refused.code == "file-failed" and "working folder" in refused.error


def test_a_home_whose_path_is_not_utf8_is_named(project):
    home = os.fsdecode(bytes(project.home) + b"/caf\xe9")
    refused = project("create", "--json", env={"ENVBUILDER_HOME": home}, status=2)
    assert refused.code == "bad-encoding" and "caf\\xe9" in refused.error
