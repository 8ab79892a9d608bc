"""Our reading of uv's settings, against uv's own."""

import itertools
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from uv import find_uv_bin

from envbuilder.model.errors import UnresolvableError
from envbuilder.registry.configuration import load_settings
from envbuilder.registry.uv import run_uv
from tests.support.properties import share_of_examples
from tests.support.registry import Registry
from tests.support.settings import configured

COMPILE = ["pip", "compile", "-", f"--python={sys.executable}"]


@pytest.fixture(scope="module")
def index():
    if sys.platform != "linux":
        pytest.skip("the system's settings are put where uv looks for them on Linux")
    with Registry() as empty:
        yield empty


@st.composite
def uv_settings(draw, base):
    """Files and variables that name many indexes, each at an address of its own, and always a default one."""
    addresses = (f"{base}/{number}/simple" for number in itertools.count())

    def one_of(choices):
        return draw(st.sampled_from(choices))

    def some(*choices):
        return {key: make() for key, make in choices if draw(st.booleans())}

    def index():
        flag = (one_of(["default", "explicit"]), lambda: True)
        made = {"url": next(addresses)} | some(("name", lambda: one_of("abcdefgh")), flag)
        return {"name": "named"} | made if "explicit" in made else made

    def table():
        return some(
            ("index-url", lambda: next(addresses)),
            ("extra-index-url", lambda: [next(addresses), next(addresses)]),
            ("index", lambda: [index(), {"url": next(addresses)}]),
        )

    def settings():
        return table() | some(("pip", table))

    def pyproject(name, **more):
        return {"project": {"name": name, "version": "0"}} | some(("tool", lambda: {"uv": settings() | more}))

    files = some(
        ("top/project/uv.toml", settings),
        ("top/project/pyproject.toml", lambda: pyproject("member")),
        ("top/uv.toml", settings),
        ("user/uv/uv.toml", settings),
    )
    workspace = some(("workspace", lambda: {"members": ["pro*"]})) if "top/project/pyproject.toml" in files else {}
    files |= some(("top/pyproject.toml", lambda: pyproject("top", **workspace)))
    last = {"name": "last", "url": next(addresses), "artifact-base-url": f"{base}/files/"}
    proxy = {"url": next(addresses), "proxy-for": "last", "artifact-base-url": f"{base}/proxied/"}
    files["system/uv/uv.toml"] = {"index-url": next(addresses), "index": [last]} | some(
        ("proxy-index", lambda: [proxy])
    )
    return files, some(
        ("UV_INDEX", lambda: f"{next(addresses)} {one_of(['', 'a=', 'my.b='])}{next(addresses)}"),
        ("UV_EXTRA_INDEX_URL", lambda: f"{next(addresses)} {next(addresses)}"),
        (one_of(["UV_INDEX_URL", "UV_DEFAULT_INDEX"]), lambda: next(addresses)),
        ("UV_NO_CONFIG", lambda: "0"),
    )


@pytest.mark.slow
@share_of_examples(0.15)
@given(data=st.data())
def test_the_same_indexes_are_asked_in_the_same_order_as_by_uv(index, data):
    with configured(*data.draw(uv_settings(index.url))) as project:
        index.reset()
        stock = subprocess.run(
            [find_uv_bin(), *COMPILE], input="absent", cwd=project, capture_output=True, text=True, check=False
        )
        assert "was not found" in " ".join(stock.stderr.split()), stock.stderr
        theirs = index.paths()
        index.reset()
        with pytest.raises(UnresolvableError):
            run_uv(COMPILE, load_settings(project), feed="absent")
    assert index.paths() == theirs != []
