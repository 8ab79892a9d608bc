"""Tell a lock file that was reformatted from one that was edited.

The first line of a generated file is a checksum of its bytes. In a lock file the second is a checksum of its content:
the YAML values, whatever their quoting, indentation, order of keys or comments. Files of release 1 have no second
line, so they are laid out again as that release wrote them, and checked against the first.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.system import generated
from envbuilder.system.templates import yaml_text
from envbuilder.system.textio import parse_yaml

if TYPE_CHECKING:
    import yaml

_MARK = "# Reformatting does no harm. Content "
_HEAD_LENGTH = 2000  # the marks stand within this many characters of the top
_COMMENT = r"(?m)(?:^|\s)(#.*)"
_NO_COMMENTS = "0"  # in place of their checksum
_UNLIMITED_WIDTH = 2**20  # so that no line is folded


@functools.lru_cache(maxsize=32)
def content_checksum(text: str) -> str | None:
    """Return a checksum of the YAML values in `text`; None if it is not YAML."""
    try:
        return generated.checksum(json.dumps(parse_yaml(text, ""), sort_keys=True))
    except InputError:
        return None


def have_same_content(first: str, second: str) -> bool:
    """Return whether two texts are the same, or are YAML with the same values."""
    if first == second:
        return True
    checksum = content_checksum(first)
    return checksum is not None and checksum == content_checksum(second)


def stamp(body: str) -> str:
    """Put the checksums of its bytes, its content and its comments above `body`."""
    comments = _comments_checksum(body) or _NO_COMMENTS
    return generated.stamp(f"{_MARK}{content_checksum(body)}, comments {comments}\n{body}")


def _comments_checksum(text: str) -> str | None:
    """Return a checksum of the words in the comments below our first two lines; None if there are none."""
    body = re.sub(f"{_MARK}.*", "", generated.body_of(text))
    words = " ".join(re.findall(_COMMENT, body)).split()
    return generated.checksum(" ".join(words))[:8] if words else None


def has_users_comments(text: str) -> bool:
    """Return whether replacing the file would lose a comment of the user's. That is no edit, but is worth a copy."""
    stated = re.search(rf"{_MARK}\w+, comments (?P<checksum>\w+)", text[:_HEAD_LENGTH])
    if not stated:
        return False
    checksum = _comments_checksum(text)
    return checksum is not None and checksum != stated["checksum"]


def dump_lock(document: Json) -> str:
    """Return a conda-lock.yml's values as YAML, in our layout."""
    import yaml

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)  # the fast one is not in every build of PyYAML
    return yaml.dump(document, Dumper=dumper, sort_keys=False, width=_UNLIMITED_WIDTH)


def is_edited(text: str) -> bool:
    """Return whether `text` is a lock file of ours whose content is no longer what was written."""
    if not generated.is_generated(text) or generated.is_intact(text):
        return False
    checksum = content_checksum(text)
    if checksum is None:
        return True
    if stated := re.search(rf"{_MARK}(?P<checksum>\w+)", text[:_HEAD_LENGTH]):
        return stated["checksum"] != checksum
    return generated.stated_checksum(text) != generated.checksum(_as_release_1_wrote(text))


def _as_release_1_wrote(text: str) -> str:
    """Return the body of a conda-lock.yml or an environment.yml, in its first layout."""
    import yaml

    body = generated.body_of(text)
    try:
        document = yaml.safe_load(body)
        if isinstance(document, dict) and "metadata" in document:
            return dump_lock(document)
        return _environment_layout(body, yaml.compose(body, yaml.BaseLoader))
    except (yaml.YAMLError, ValueError):
        return ""


def _environment_layout(body: str, root: yaml.Node | None) -> str:
    """Return an environment.yml with one value a line, each with the comments above and beside it in `body`."""
    source_lines = body.split("\n")
    lines = []
    first_unread = 0
    for indent, text, first_node, last_node in _layout_lines(root, indent=""):
        for above in source_lines[first_unread : first_node.start_mark.line]:
            if above.strip().startswith("#"):
                lines.append(indent + above.strip())
        end = last_node.end_mark
        _, has_comment, comment = source_lines[end.line][end.column :].partition("#")
        beside = f"  #{comment.rstrip()}" if has_comment else ""
        lines.append(indent + text + beside)
        first_unread = end.line + 1
    return "".join(f"{line}\n" for line in lines)


def _layout_lines(
    node: yaml.Node | None, indent: str, dash: str = ""
) -> Iterator[tuple[str, str, yaml.Node, yaml.Node]]:
    """Yield each line of the layout: its indentation, its text, and its first and last value."""
    import yaml

    if isinstance(node, yaml.ScalarNode):
        yield indent, dash + yaml_text(node.value), node, node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _layout_lines(item, indent, dash="- ")
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            label = f"{dash}{yaml_text(str(key.value))}:"
            if isinstance(value, yaml.ScalarNode):
                yield indent, f"{label} {yaml_text(value.value)}", key, value
            else:
                yield indent, label, key, key
                yield from _layout_lines(value, indent + " " * len(dash) + "  ")
