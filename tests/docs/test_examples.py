"""What the manual shows is what the program prints."""

import re
import shutil
import sys

import pytest

import envbuilder
from tests.support.user import ROOT
from tools import compatibility
from tools.examples import Reader, blocks_in, pages_with


def each_page_with(kind):
    return pytest.mark.parametrize("page", pages_with(kind), ids=lambda page: page.name)


def follow(page, kind, home, cache):
    outcomes = list(Reader(kind, home, cache).follow(page))
    assert outcomes
    if untrue := [str(outcome) for outcome in outcomes if not outcome.is_true]:
        advice = f"If the program is right, run: python tools/examples.py --kind {kind} {page.relative_to(ROOT)}"
        pytest.fail("\n".join([*untrue, advice]), pytrace=False)


@each_page_with("offline")
def test_offline_examples_are_true(page, tmp_path):
    follow(page, "offline", tmp_path / "home", tmp_path / "cache")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the examples are for Linux")
@each_page_with("checkout")
def test_the_walk_throughs_work_on_a_copy_of_the_source(page, tmp_path):
    follow(page, "checkout", tmp_path / "home", tmp_path / "cache")


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """One folder for the pages' homes and the cache that they share. It grows to 14 GB, and is deleted."""
    if sys.platform != "linux" or envbuilder.detect().gpus:
        pytest.skip("the manual shows a Linux machine without a GPU")
    folder = tmp_path_factory.mktemp("manual")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.real
@each_page_with("real")
def test_examples_with_real_packages_are_true(page, downloads):
    follow(page, "real", downloads / page.stem, downloads / "cache")


def test_the_api_example_prints_what_its_page_says(capsys):
    program, output = blocks_in(ROOT / "docs" / "python-api.md")
    exec(program.text, {})
    assert capsys.readouterr().out == output.text


def test_the_compatibility_table_is_current(capsys):
    compatibility.main()
    assert capsys.readouterr().out == (ROOT / "docs" / "compatibility.md").read_text(encoding="utf-8"), (
        "run `make docs`"
    )


def test_the_sample_manifest_is_accepted(cli, tmp_path):
    sample = next(block for block in blocks_in(ROOT / "docs" / "projects.md") if block.language == "toml")
    (tmp_path / "envbuilder.toml").write_text(sample.text, encoding="utf-8")
    assert re.match(r"2\.\d+", cli("plan", "--json").json["pins"]["tensorflow"])
