"""The manual names all that the program offers, and refers only to what exists."""

import re
import shlex

import click
import pytest

import envbuilder
from envbuilder.cli.main import COMMANDS, cli
from tests.support.user import ROOT
from tools.examples import PAGES, blocks_in, examples_in

TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", TEXTS[page])


def links(page):
    """Each link's file, and its anchor or nothing."""
    found = re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_lines():
    """The arguments of envbuilder in each line of a `sh` block, and in each example's command."""
    for block in (block for page in PAGES for block in blocks_in(page)):
        lines = block.text.splitlines() if block.language == "sh" else [each.command for each in examples_in(block)]
        for line in lines:
            if found := re.search(r"(?:^|\| )envbuilder ([^|>]*)", line):
                yield shlex.split(found[1], comments=True)


def complaint_about(arguments):
    """What the parser says against a command line. No command is run, and no file that it names is opened."""
    command, rest = cli, list(arguments)
    try:
        while isinstance(command, click.Group):
            _, command, rest = command.resolve_command(click.Context(command), rest)
        context = click.Context(command, **command.context_settings)
        context.ignore_unknown_options = False
        command.make_parser(context).parse_args(rest)
    except click.UsageError as error:
        return error.format_message()
    return None


def test_every_command_line_parses():
    complaints = {shlex.join(arguments): complaint_about(arguments) for arguments in command_lines()}
    assert len(complaints) > 40
    assert {line: complaint for line, complaint in complaints.items() if complaint} == {}


@pytest.mark.parametrize("line", ["plam", "plan --gpus T4", "plan --gpu", "catalog shew", "verify --slurn"])
def test_a_wrong_command_line_would_be_noticed(line):
    assert complaint_about(line.split())


def test_the_reference_has_a_row_for_every_command():
    reference = TEXTS[ROOT / "docs" / "commands.md"]
    assert [name for name in COMMANDS if not re.search(rf"(?m)^\| `{name}\b", reference)] == []


def test_the_api_page_has_a_row_for_every_public_name():
    page = TEXTS[ROOT / "docs" / "python-api.md"]
    assert sorted(re.findall(r"(?m)^\| `(\w+)", page)) == sorted(envbuilder.__all__)


def test_every_public_name_can_be_imported():
    assert [name for name in envbuilder.__all__ if not hasattr(envbuilder, name)] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {path for path, _ in links(readme)} == set()


def test_every_link_leads_to_a_file():
    assert [(page.name, path.name) for page in PAGES for path, _ in links(page) if not path.exists()] == []


def test_every_anchor_is_a_heading():
    known = {page: anchors(page) for page in PAGES}
    wanted = [(page, path, anchor) for page in PAGES for path, anchor in links(page) if anchor]
    assert [f"{page.name}: {path.name}#{anchor}" for page, path, anchor in wanted if anchor not in known[path]] == []


def test_every_source_file_that_is_named_exists():
    pattern = r"`((?:envbuilder|tests|tools|templates)/[\w./-]+)`"
    named = [(page.name, path) for page in PAGES for path in re.findall(pattern, prose(page))]
    assert named and [(page, path) for page, path in named if not (ROOT / path).exists()] == []
