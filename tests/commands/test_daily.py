"""packages, why, drop and lock --dry-run: asking about a lock, and taking packages out of it."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml

from envbuilder.locking import content
from tests.support.files import write_files
from tests.support.locks import as_conda_lock_reads, versions_in
from tests.support.scenarios import scenario
from tests.support.user import LOCK, MANIFEST, ROOT

PACKAGES = """pip = [
  "App>=1",  # ours
  "six",
]
conda = ["tool"]
[environments.tf-gpu.dependency-groups]
dev = ["pandas"]
"""


@scenario
def stocked(project, registry):
    registry.add_wheel("app", "1.0", ["middle"])
    registry.add_wheel("middle", "1.0", ["leaf", "six"])
    registry.add_wheel("leaf", "1.0", ["middle"])  # a cycle
    project.append(MANIFEST, PACKAGES)
    project("lock")
    return project


@pytest.fixture
def here(stocked, cli, monkeypatch):
    """Runs a command in this process, in the stocked project."""
    monkeypatch.chdir(stocked.project)
    return cli


def names(branches):
    return [branch["name"] for branch in branches]


def test_packages_says_where_each_is_from_and_who_asked(here):
    listed = {each["name"]: each for each in here("packages", "--json").json["packages"]}
    facts = {name: (each["manager"], each["groups"], each["asked_in"]) for name, each in listed.items()}
    assert facts["tool"] == ("conda", ["main"], ["main"]) and facts["pandas"] == ("pip", ["dev"], ["dev"])
    assert facts["leaf"] == ("pip", ["main"], []) and listed["tensorflow"]["pin"].startswith("tensorflow[and-cuda]==")


def test_the_tree_ends_at_a_cycle_and_has_every_package(here):
    tree = here("packages", "--tree").out
    assert (
        "app 1.0 (asked for by the project)\n  middle 1.0\n    leaf 1.0\n      middle 1.0 (shown elsewhere)\n" in tree
    )
    assert {line.split()[0] for line in tree.splitlines()[1:]} == set(
        names(here("packages", "--json").json["packages"])
    )


def test_why_leads_up_to_what_was_asked_for(here):
    [six] = here("why", "SIX", "--json").json["packages"]
    assert (six["asked_in"], names(six["needed_by"])) == (["main"], ["middle", "tensorflow"])
    assert names(six["needed_by"][0]["needed_by"]) == ["app", "leaf"]


@pytest.mark.parametrize(
    ("line", "code", "hint"),
    [
        ("why midle", "package-unknown", "did you mean 'middle'?"),
        ("why six --target defalt", "no-such-target", "did you mean 'default'?"),
        ("outdated --target defalt", "no-such-target", "did you mean 'default'?"),
        ("packages tf-gp", "environment-unknown", "did you mean 'tf-gpu'?"),
        ("drop six ap", "package-unknown", "did you mean 'app'?"),
        ("drop leaf", "package-unknown", "envbuilder why leaf"),
        ("drop conda:six", "package-unknown", "envbuilder why six"),
        ("drop six --group dev", "package-unknown", "it is in main"),
        ("drop pandas --group deb", "dependency-group-unknown", "did you mean 'dev'?"),
        ("drop tensorflow", "bad-input", "envbuilder remove tf-gpu"),
        ("remove pandas", "environment-unknown", "envbuilder drop pandas"),
        ("remove tqdm", "environment-unknown", "envbuilder drop tqdm"),
        ("lock --check --dry-run", "usage", ""),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(stocked, here, line, code, hint):
    before = stocked.tree()
    refused = here(*line.split(), "--json", status=2)
    assert (refused.code, stocked.tree()) == (code, before) and hint in refused.json["hint"]


def test_a_stale_lock_is_shown_with_a_warning(stocked, here):
    stocked.replace(MANIFEST, '["pandas"]', "[]")
    assert here("packages", "--json").codes() == ["lock-stale"]


@pytest.mark.parametrize(("package", "place"), [("pandas", "the project's dependencies"), ("pytest", "the group dev")])
def test_drop_says_where_a_followed_package_is(cli, package, place):
    pyproject = '[project]\nname = "x"\ndependencies = ["pandas"]\n[dependency-groups]\ndev = ["pytest"]\n'
    write_files(Path(), {"pyproject.toml": pyproject, MANIFEST: '[environments.a]\nfollow = "pyproject.toml"\n'})
    assert f"{place} in pyproject.toml" in cli("drop", package, "--json", status=2).json["hint"]


def test_drop_takes_out_the_lines_and_all_that_only_they_needed(stocked):
    dropped = stocked("drop", "six", "app", "pandas", "tool", "--json")
    assert dropped.json["changes"] == ["- app 1.0", "- leaf 1.0", "- middle 1.0", "- pandas 2.0", "- tool 1.0"]
    assert dropped.finding("package-still-needed")["message"].startswith("six ")
    assert stocked("lock", "--check").status == 0 and "App" not in stocked.read(MANIFEST)


@pytest.mark.slow
def test_drop_rebuilds_an_installed_environment_and_keeps_the_other_lines(stocked):
    stocked.install()
    manifest = stocked.read(MANIFEST)
    assert stocked("drop", "six", "pandas", "--no-verify", "--json").changed
    assert stocked.read(MANIFEST) == manifest.replace('  "six",\n', "").replace('"pandas"', "")
    assert stocked.can_import("app, six") and not (stocked.site_packages() / "pandas.py").exists()


@pytest.mark.slow
def test_local_packages_have_edges_and_are_dropped_by_name_or_path(project):
    for name, needs in {"outer": '"inner"', "inner": '"pandas"'}.items():
        project.write(
            f"libs/{name}/pyproject.toml", f'[project]\nname = "{name}"\nversion = "1"\ndependencies = [{needs}]'
        )
    project("add", "-e", "libs/outer", "./libs/inner")
    [inner] = project("why", "pandas", "--json").json["packages"][0]["needed_by"]
    assert (inner["path"], names(inner["needed_by"])) == ("./libs/inner", ["outer"])
    assert project("drop", "outer", "./libs/inner", "--json").json["changes"] == ["- pandas 2.0"]


def test_a_dry_run_tells_the_changes_and_writes_nothing(stocked):
    before = stocked.tree()
    tried = stocked("lock", "--dry-run", "--with", "ipykernel")
    assert "would be updated" in tried.out and "+ ipykernel 6.0" in tried.out and stocked.tree() == before


@pytest.mark.slow
def test_a_dry_run_of_a_first_lock_writes_nothing(user):
    tried = user("lock", "--dry-run", "--gpu", "T4", "--json").json
    assert (tried["changed"], tried["dry_run"], list(user.project.iterdir())) == (True, True, [])


@pytest.mark.slow
def test_stock_conda_lock_reads_the_edges(stocked):
    lock = as_conda_lock_reads(stocked.project / LOCK)
    lock.toposort_inplace()
    assert {each.name: each.dependencies for each in lock.package}["middle"] == {"leaf": "*", "six": "*"}


def test_a_released_lock_says_how_to_get_its_edges(cli):
    shutil.copytree(ROOT / "locks/ampere", "locks/tf-gpu")
    document = yaml.safe_load(Path(LOCK).read_text())
    write_files(Path(), {LOCK: without_edges(document), MANIFEST: ""})
    assert "--rewrite" in cli("why", "numpy", "--json").finding("lock-without-edges")["fix"]
    assert cli("packages", "--json").codes() == []


def without_edges(document):
    """The text of a lock as it was written before it had edges between pip packages."""
    document["metadata"]["custom_metadata"].pop("envbuilder.pinned", None)
    for entry in document["package"]:
        if entry["manager"] == "pip":
            entry["dependencies"] = {}
    return content.stamp(content.dump_lock(document))


@pytest.mark.slow
def test_rewriting_adds_the_edges_and_keeps_the_versions(stocked, registry):
    stocked.write(LOCK, without_edges(yaml.safe_load(stocked.read(LOCK))))
    versions = versions_in(stocked.project / LOCK)
    registry.add_wheel("leaf", "2.0")
    assert not stocked("lock", "--json").changed
    assert stocked("lock", "--rewrite", "--json").changed
    assert versions_in(stocked.project / LOCK) == versions and stocked("why", "leaf", "--json").codes() == []


@pytest.mark.slow
def test_of_several_locks_this_systems_is_read_unless_a_target_is_named(user, registry):
    registry.add_conda("cudatoolkit", "11.8.0")
    user.write(MANIFEST, '[environments.tf-gpu]\n[targets.box]\nos = "linux"\n[targets.pc]\nos = "windows"\n')
    user("lock")
    assert user("packages", "--json").json["targets"] == ["box"]
    assert names(user("why", "colorama", "--target", "pc", "--json").json["packages"][0]["needed_by"]) == ["tensorflow"]
    assert "--target pc" in user("why", "colorama", "--json", status=2).json["hint"]


@pytest.mark.slow
@pytest.mark.parametrize("line", ["packages", "packages --tree", "why six"])
def test_reading_loads_no_heavy_library_and_asks_no_registry(stocked, line):
    stocked.command = [sys.executable, "-X", "importtime", "-m", "envbuilder"]
    result = stocked(*line.split(), cold=True)
    loaded = {row.split("|")[-1].strip() for row in result.err.splitlines()}
    assert "click" in loaded and not loaded & {"rich", "requests", "rattler", "tomlkit", "jinja2"}
    assert result.requests == []
