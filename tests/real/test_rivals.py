"""The wheels that the data calls rivals do hold different files under the same paths."""

import io
import itertools
import zipfile
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests
from packaging.utils import parse_wheel_filename

from envbuilder.locking.rivals import RIVALS_FILE, Rivals
from envbuilder.model.specifiers import satisfies
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.index import links_on
from envbuilder.registry.uv import index_url
from envbuilder.system.parsing import package_toml

pytestmark = pytest.mark.real
ROWS = [Rivals(**row) for row in package_toml(RIVALS_FILE)["rivals"]]
TAIL = 2_000_000  # bytes, which hold the table of contents of each of these wheels


def checksums_of_newest(name, rivals, settings):
    """The checksum of each file in the rivals' folder, in the newest wheel for Linux."""
    page = f"{index_url(settings).rstrip('/')}/{name}/"
    wheels = {
        parse_wheel_filename(link.filename)[1]: link
        for link in links_on(page, settings)
        if link.filename.endswith(("x86_64.whl", "any.whl")) and "macosx" not in link.filename
    }
    newest = max(version for version in wheels if satisfies(str(version), rivals.versions))
    tail = requests.get(urljoin(page, wheels[newest].url), headers={"Range": f"bytes=-{TAIL}"}, timeout=120)
    members = zipfile.ZipFile(io.BytesIO(tail.content)).infolist()
    return {each.filename: each.CRC for each in members if each.filename.startswith(f"{rivals.folder}/")}


@pytest.mark.parametrize("rivals", ROWS, ids=lambda rivals: rivals.folder + rivals.versions)
def test_any_two_differ_in_a_file_that_is_run(rivals):
    settings = load_settings(Path.cwd(), False)
    listings = {name: checksums_of_newest(name, rivals, settings) for name in rivals.packages}
    for (name, one), (other_name, other) in itertools.combinations(listings.items(), 2):
        differing = [path for path in one.keys() & other.keys() if one[path] != other[path]]
        assert [path for path in differing if "/include/" not in path], (name, other_name)
