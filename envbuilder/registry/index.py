"""Read a package's page on an index, in either of the forms that indexes serve."""

from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from envbuilder.model.documents import Json
from envbuilder.model.errors import NetworkError
from envbuilder.model.redact import public_url
from envbuilder.registry import web
from envbuilder.registry.places import is_local, local_path
from envbuilder.registry.settings import Settings

_JSON_OR_ELSE_HTML = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_DAY = slice(len("YYYY-MM-DD"))  # of a time stamp


class Link(NamedTuple):
    """A file on an index's page. What the page does not say is empty."""

    url: str  # it may count from the page
    sha256: str = ""
    size: int = 0
    is_yanked: bool = False
    requires_python: str = ""
    uploaded: str = ""  # the day, in UTC
    has_metadata: bool = False  # what a wheel needs is served beside it

    @property
    def filename(self) -> str:
        path, _, _ = self.url.partition("?")
        _, _, quoted_name = path.rpartition("/")
        return unquote(quoted_name)


def links_on(page: str, settings: Settings) -> list[Link]:
    """Return the files on a page; none if there is no such page."""
    import requests

    if is_local(page):
        path = local_path(page) / "index.html"
        return _links_in_html(path.read_text(encoding="utf-8", errors="replace")) if path.is_file() else []
    try:
        response = web.get(page, settings.pypi, {"Accept": _JSON_OR_ELSE_HTML})
        if response.status_code == requests.codes.not_found:
            return []
        response.raise_for_status()
        if "json" in response.headers.get("Content-Type", ""):
            links = [_link_from_json(file) for file in response.json()["files"]]
        else:
            links = _links_in_html(response.text)
        was_moved = bool(response.history)  # then they count from another page than the caller knows
        return [link._replace(url=urljoin(response.url, link.url)) for link in links] if was_moved else links
    except (requests.RequestException, KeyError, TypeError, AttributeError) as error:
        raise NetworkError(f"cannot list {public_url(page)}: {type(error).__name__}") from None


def _link_from_json(file: Json) -> Link:
    url, _, _ = file["url"].partition("#")
    return Link(
        url=url,
        sha256=file["hashes"].get("sha256", ""),
        size=file.get("size") or 0,
        is_yanked=bool(file.get("yanked")),
        requires_python=file.get("requires-python") or "",
        uploaded=(file.get("upload-time") or "")[_DAY],
        has_metadata=bool(file.get("core-metadata") or file.get("dist-info-metadata")),
    )


def _links_in_html(text: str) -> list[Link]:
    parser = _LinkParser()
    parser.feed(text)
    return parser.links


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        url, _, fragment = values.get("href", "").partition("#")
        if tag == "a" and url:
            link = Link(
                url=url,
                sha256=fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else "",
                is_yanked="data-yanked" in values,
                requires_python=values.get("data-requires-python", ""),
                uploaded=values.get("data-upload-time", "")[_DAY],
                has_metadata=values.get("data-core-metadata", values.get("data-dist-info-metadata", "false"))
                != "false",
            )
            self.links.append(link)
