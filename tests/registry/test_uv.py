"""What uv asks of an index, from one solve to the next."""

import shutil


def folders_asked_by_new_lock(user, *arguments):
    shutil.rmtree(user.project / "locks")
    return {path.split("/")[1] for path in user("lock", *arguments).requests}


def test_a_second_solve_asks_for_pages_again_but_not_for_what_a_wheel_needs(project):
    project("lock")
    asked = folders_asked_by_new_lock(project)
    assert "simple" in asked
    assert "packages" not in asked


def test_an_upgrade_asks_again_what_a_wheel_needs(locked):
    assert "packages" in folders_asked_by_new_lock(locked, "--upgrade")
