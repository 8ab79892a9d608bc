"""A package that is tied to a named index comes from there alone, and nothing else does."""

import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.archives import wheel
from tests.support.files import write_files
from tests.support.real import uv
from tests.support.registry import Registry
from tests.support.scenarios import scenario
from tests.support.user import ENVIRONMENT_FILE, LOCK, MANIFEST

OURS = "mine-1.0%2Bours-py3-none-any.whl"
slow = pytest.mark.slow


def stock(index):
    index.add_to_bucket("team", "mine", "1.0+ours", ["six", "pandas"])
    index.add_to_bucket("team", "pandas", "9.0")  # a copy that must not be taken


def tie(user, address, pip=("mine",), ties='{ mine = "inner" }'):
    user.append(MANIFEST, f'pip = {list(pip)}\nindex = {ties}\n\n[indexes]\ninner = "{address}"\n')


def locked_pip(user):
    return {each["name"]: each for each in yaml.safe_load(user.read(LOCK))["package"] if each["manager"] == "pip"}


def forget_downloads(user):
    shutil.rmtree(user.store / "cache")


def names_its_variables(refused):
    return all(name in refused.json["hint"] for name in ("UV_INDEX_INNER_PASSWORD", "ENVBUILDER_INDEX_INNER"))


@scenario
def asking(project, registry):
    """A manifest whose `mine` is needed only by another package, and has a newer namesake on the default index."""
    stock(registry)
    registry.add_wheel("mine", "99.0")
    registry.add_wheel("wants-mine", "1.0", ["mine"])
    tie(project, f"{registry.url}/whl/team", ["wants-mine"])
    return project


@scenario
def tied(asking):
    asking.locking = asking("lock")
    return asking


@pytest.fixture
def other_host():
    with Registry() as index:
        stock(index)
        yield index


def test_only_the_tied_package_comes_from_its_index(tied, registry):
    packages = locked_pip(tied)
    assert packages["mine"]["url"] == f"{registry.url}/whl/team/{OURS}" and packages["pandas"]["version"] == "2.0"


def test_neither_index_is_asked_for_the_others_packages(tied):
    assert "/simple/mine/" not in tied.locking.requests
    assert {path for path in tied.locking.requests if "/whl/" in path} == {"/whl/team/mine/", f"/whl/team/{OURS}"}


def test_the_lock_is_of_the_second_format_and_goes_stale_with_the_address(tied):
    assert yaml.safe_load(tied.read(LOCK))["metadata"]["custom_metadata"]["envbuilder.format"] == "2"
    tied.replace(MANIFEST, "/whl/team", "/whl/other")
    tied("lock", "--check", status=1)


@slow
def test_it_installs(tied):
    tied.install()
    assert tied.python("import mine; print(mine.__version__)") == "1.0+ours"


@slow
def test_it_locks_again_offline(tied):
    before = tied.read(LOCK)
    shutil.rmtree(tied.project / "locks")
    assert tied("lock", "--offline").requests == [] and tied.read(LOCK) == before


@slow
def test_exports_name_the_very_file(tied, registry):
    tied("export")
    for name in (ENVIRONMENT_FILE, "export/tf-gpu/requirements.txt", "export/tf-gpu/pylock.toml"):
        assert f"{registry.url}/whl/team/{OURS}" in tied.read(name)
    venv = tied.folder / "venv"
    uv("--no-config", "venv", "-p", sys.executable, venv)
    uv("--no-config", "pip", "install", "--no-cache", "-p", venv, "-r", tied.project / "export/tf-gpu/pylock.toml")
    assert list(venv.glob("lib/*/site-packages/mine-1.0+ours.dist-info"))


@slow
@pytest.mark.parametrize("options", [[], ["--portable"]])
def test_stock_pip_takes_it_from_environment_yml(asking, options):
    asking("lock", *options)
    lines = yaml.safe_load(asking.read(ENVIRONMENT_FILE))["dependencies"][-1]["pip"]
    listed = asking.write("pip.txt", "\n".join(line for line in lines if "mine" in line))
    command = [sys._base_executable, "-m", "pip", "download", "--no-cache-dir", "-r", listed, "-d", "got"]
    subprocess.run(command, cwd=asking.project, env=asking.variables, check=True, capture_output=True)
    assert [path.name for path in asking.project.glob("got/mine-*")] == [OURS.replace("%2B", "+")]


@slow
def test_a_bundle_holds_it(tied):
    tied("bundle", "-o", "all.zip")
    forget_downloads(tied)
    assert tied.install("--bundle", "all.zip").requests == [] and tied.can_import("mine")


@slow
@pytest.mark.parametrize("options", [[], ["--portable"]])
def test_a_users_own_mirror_wins_over_the_lock(asking, other_host, options):
    asking("lock", *options)
    assert ("${ENVBUILDER_INDEX_INNER}" in locked_pip(asking)["mine"]["url"]) == bool(options)
    mirror = {"ENVBUILDER_INDEX_INNER": f"{other_host.url}/whl/team"}
    assert not [path for path in asking.install(env=mirror).requests if "mine-1" in path and "wants" not in path]
    assert other_host.downloads("mine") and asking.install("--offline", "--rebuild").requests == []


@slow
def test_a_portable_lock_needs_no_manifest_to_find_it(asking):
    asking("lock", "--portable")
    (asking.project / MANIFEST).write_text("")
    asking.install("--lock", LOCK)
    assert asking.can_import("mine")


@slow
def test_no_other_source_gets_a_namesake_in(asking, other_host):
    other_host.add_wheel("mine", "100.0")
    assert "find-links" in asking("lock", env={"PIP_FIND_LINKS": f"{other_host.url}/simple/mine/"}, status=2).said
    asking("lock", env={"PIP_EXTRA_INDEX_URL": f"{other_host.url}/simple"})
    assert locked_pip(asking)["mine"]["version"] == "1.0+ours"


@slow
def test_a_release_that_only_the_default_index_has_is_not_taken(asking):
    asking.replace(MANIFEST, "'wants-mine'", "'mine>=2'")
    assert asking("lock", "--json", status=1).code == "packages-unresolvable"


@slow
def test_a_package_that_its_index_lacks_is_named_though_a_bucket_says_forbidden(asking):
    asking.replace(MANIFEST, "{ mine =", "{ mien =")
    refused = asking("lock", "--json", status=1)
    assert refused.code == "not-in-index" and "mien" in refused.json["error"]


@slow
def test_as_of_a_day_takes_undated_files_and_no_later_ones(asking, registry):
    registry.add_to_bucket("team", "mine", "2.0", date="2026-12-01")
    asking("lock", "--as-of", "2026-11-30")
    assert locked_pip(asking)["mine"]["version"] == "1.0+ours"
    asking("lock", "--as-of", "none", "--upgrade")
    assert locked_pip(asking)["mine"]["version"] == "2.0"


@slow
def test_a_large_file_without_hash_or_size_gets_both_and_is_not_downloaded_again(asking, registry):
    registry.add_to_bucket("team", "mine", "2.0", content={"mine.py": "#" * 6_000_000}, has_hash=False)
    asking("lock")
    assert '"mine": 600' in yaml.safe_load(asking.read(LOCK))["metadata"]["custom_metadata"]["envbuilder.sizes"]
    assert not [path for path in asking.install().requests if "/whl/" in path] and asking.can_import("mine")


@slow
@pytest.mark.parametrize("place", ["variables", "netrc", "address"])
def test_a_login_comes_from_the_usual_places_and_is_written_nowhere(project, other_host, place):
    other_host.password = "me:s3cr@t"
    tie(project, f"{other_host.url}/whl/team")
    refused = project("lock", "--json", status=1)
    assert refused.code == "login-refused" and names_its_variables(refused)
    if place == "variables":
        project.variables |= {"UV_INDEX_INNER_USERNAME": "me", "UV_INDEX_INNER_PASSWORD": "s3cr@t"}
    elif place == "netrc":
        write_files(project.home, {".netrc": "machine 127.0.0.1 login me password s3cr@t\n"})
    else:
        project.variables["ENVBUILDER_INDEX_INNER"] = other_host.url.replace("//", "//me:s3cr%40t@") + "/whl/team"
    project.create()
    project("export")
    assert project.can_import("mine") and b"s3cr" not in project.all_written()


@slow
def test_a_folder_can_stand_for_the_index(asking):
    filename, data = wheel("mine", "3.0")
    folder = write_files(
        asking.folder / "an index", {f"mine/{filename}": data, "mine/index.html": f'<a href="{filename}">'}
    )
    asking.variables["ENVBUILDER_INDEX_INNER"] = str(folder)
    asking.create()
    assert asking.python("import mine; print(mine.__version__)") == "3.0" and "an%20index" not in asking.read(LOCK)


@slow
def test_a_named_package_keeps_its_local_version_when_another_is_added(tied, registry):
    registry.add_to_bucket("team", "mine", "1.5+ours")
    tied("add", "mine")
    assert locked_pip(tied)["mine"]["version"] == "1.0+ours"


@slow
def test_outdated_looks_at_the_tied_index(tied, registry):
    registry.add_to_bucket("team", "mine", "1.5")
    shown = tied("outdated", "--json", status=None).out
    assert '"1.5"' in shown and "99.0" not in shown


@slow
@pytest.mark.parametrize("has_hash", [True, False])
def test_a_file_that_its_index_lists_and_lacks_is_blamed_on_that_index(asking, registry, has_hash):
    registry.add_to_bucket("team", "mine", "2.0", has_hash=has_hash)
    registry.faults["mine-2.0-py3-none-any.whl"] = [404] * 100
    refused = asking("lock", "--json", status=1)
    assert refused.code == "not-in-index" and "the index inner lists a file of mine" in refused.json["error"]
    assert "--tf" not in refused.json["hint"]


@slow
@pytest.mark.parametrize("command", ["lock", "install"])
def test_a_login_that_is_refused_for_the_file_alone_names_the_variables(asking, registry, command):
    registry.add_to_bucket("team", "mine", "2.0")
    if command == "install":
        asking("lock")
    registry.faults["mine-2.0-py3-none-any.whl"] = [401] * 100
    refused = asking(command, "--json", status=1)
    assert refused.code == "login-refused" and names_its_variables(refused)


@slow
@pytest.mark.skipif(sys.platform == "win32", reason="its files have no modes")
def test_the_copy_of_a_page_with_signed_addresses_is_the_owners_alone(tied, registry):
    name, link, data = registry.bucket["team", OURS]
    registry.bucket["team", OURS] = (name, link.replace("#sha256", "?sig=s3cret#sha256"), data)
    tied("lock", "--upgrade")
    [page] = tied.store.glob("cache/**/mine/index.html")
    assert "s3cret" in page.read_text() and page.stat().st_mode & 0o777 == 0o600
