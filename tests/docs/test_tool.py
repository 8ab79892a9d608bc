"""tools/examples.py notices an untrue example, and mends it."""

import pytest

from tools.examples import Reader, matches, refreshed, rewrite

PRINTED = "one\ntwo words\nthree\n"


@pytest.mark.parametrize("shown", [PRINTED, "...\n", "one\n  ...\nthree\n", "one\ntwo ...\nthree\n...\n"])
def test_output_matches_with_parts_cut(shown):
    assert matches(shown, PRINTED)


@pytest.mark.parametrize("shown", ["", "one\nthree\n", "one\ntwo words\n", "one...\nthree\n", "...\nthree\n...\none\n"])
def test_output_that_is_shortened_or_reordered_without_a_mark_does_not_match(shown):
    assert not matches(shown, PRINTED)


def test_refreshing_keeps_the_cuts_beside_what_changed():
    assert refreshed("a\n...\nd\nold\n", "a\nb\nc\nd\nnew\n") == "a\n...\nd\nnew\n"


@pytest.fixture
def rewritten(tmp_path):
    def call(text):
        page = tmp_path / "page.md"
        page.write_text(text, encoding="utf-8")
        rewrite(page, list(Reader("offline", tmp_path / "home", tmp_path / "cache").follow(page)))
        return page.read_text(encoding="utf-8")

    return call


def test_each_command_gets_its_own_output(rewritten):
    page = "```text file=a\nnew\n```\n\n```console\n$ cat a\n{}$ cat a\n{}```\n"
    assert rewritten(page.format("old\nlines\n", "")) == page.format("new\n", "new\n")


def test_a_command_that_has_begun_to_fail_is_not_written_into_the_page(rewritten):
    page = "```console\n$ envbuilder plan --no-such-option\nfine\n```\n"
    assert rewritten(page) == page
