"""shell: the user's own shell, inside the environment."""

SH = {"SHELL": "/bin/sh"}


def test_the_shell_finds_the_environments_python(installed):
    inside = installed("shell", feed="python -c 'import sys; print(sys.prefix)'", env=SH)
    assert inside.out.strip() == str(installed.prefix())


def test_an_environment_that_is_behind_is_warned_of(behind):
    assert behind("shell", feed="", env=SH).shown_codes == ["environment-behind"]
