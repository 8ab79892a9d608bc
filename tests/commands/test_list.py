"""list: each environment, and what is wrong with it."""


def test_an_empty_home_has_no_environments(user):
    assert user.environments() == []


def test_an_environment_that_is_behind_is_said_to_be(behind):
    assert behind("list").shown_codes == ["environment-behind"]


def test_a_renamed_projects_environment_is_an_orphan(orphaned):
    assert sorted(row["orphaned"] for row in orphaned.environments()) == [False, True]


def test_an_orphan_is_shown_as_one(orphaned):
    assert "orphan" in orphaned("list").out
