"""What a person is shown of a plan."""

import re

import pytest

from tests.support.packages import NEWEST_RELEASE

OLD_DRIVER = ("plan", "--gpu", "T4", "--driver", "470.82")


def test_the_stack_comes_first_and_the_notes_last(cli):
    shown, planned = cli(*OLD_DRIVER), cli(*OLD_DRIVER, "--json")
    assert all(version in shown.out.splitlines()[0] for version in planned.pins.values())
    assert shown.shown_codes == planned.codes() and shown.out.index("tensorflow==") < shown.out.index("note:")


@pytest.mark.parametrize(("arguments", "status"), [(OLD_DRIVER, 0), (("plan", "--gpu", "K80", "--tf", "2.15"), 1)])
def test_lists_of_gpu_code_are_shown_only_with_why(cli, arguments, status):
    assert not re.search("SASS|PTX", cli(*arguments, status=status).text)
    assert re.search(r"SASS \d+", cli(*arguments, "--why", status=status).text)


def test_why_groups_releases_that_lost_for_the_same_reason(cli):
    rejected = cli(*OLD_DRIVER, "--why", "--json").json["rejected"]
    said = cli(*OLD_DRIVER, "--why").said
    assert len(rejected) == 8 and f"2.15.1 to {NEWEST_RELEASE}" in said
    assert said.count(rejected[0]["unlock"]) == 1
