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
from typing import TYPE_CHECKING, Any

from envbuilder.model.errors import InputError
from envbuilder.system import generated
from envbuilder.system.templates import yaml_text
from envbuilder.system.textio import parse_yaml

if TYPE_CHECKING:
    import yaml

_MARK = "# Reformatting does no harm. Content "


@functools.lru_cache(maxsize=32)
def content_checksum(text: str) -> str | None:
    """A checksum of the YAML values in `text`; None if it is not YAML."""
    try:
        return generated.checksum(json.dumps(parse_yaml(text, ""), sort_keys=True))
    except InputError:
        return None


def have_same_content(first: str, second: str) -> bool:
    """Whether two texts are the same, or are YAML with the same values."""
    if first == second:
        return True
    checksum = content_checksum(first)
    return checksum is not None and checksum == content_checksum(second)


def stamp(body: str) -> str:
    """Put the checksums of its bytes, its content and its comments above `body`."""
    return generated.stamp(f"{_MARK}{content_checksum(body)}, comments {_comments_checksum(body) or 0}\n{body}")


def _comments_checksum(text: str) -> str | None:
    """A checksum of the words in the comments below our first two lines; None if there are none."""
    body = re.sub(f"{_MARK}.*", "", generated.body_of(text))
    words = " ".join(re.findall(r"(?m)(?:^|\s)(#.*)", body)).split()
    return generated.checksum(" ".join(words))[:8] if words else None


def has_users_comments(text: str) -> bool:
    """Whether replacing the file would lose a comment of the user's. That is no edit, but it is worth a copy."""
    stated = re.search(rf"{_MARK}\w+, comments (\w+)", text[:2000])
    return stated is not None and _comments_checksum(text) not in (None, stated[1])


def dump_lock(document: Any) -> str:
    import yaml

    return yaml.dump(document, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False, width=2**20)


def is_edited(text: str) -> bool:
    """Whether `text` is a lock file of ours whose content is no longer what was written."""
    if not generated.is_generated(text) or generated.is_intact(text):
        return False
    if (content := content_checksum(text)) is None:
        return True
    if stated := re.search(rf"{_MARK}(\w+)", text[:2000]):
        return stated[1] != content
    return generated.stated_checksum(text) != generated.checksum(_as_release_1_wrote(text))


def _as_release_1_wrote(text: str) -> str:
    """The body of a conda-lock.yml or an environment.yml, in its first layout."""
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
    """One entry a line, each with the comments that stand above and beside it in `body`."""
    source, lines, next_line = body.split("\n"), [], 0
    for indent, entry, first, last in _entries(root, ""):
        above = (line.strip() for line in source[next_line : first.start_mark.line])
        lines += [indent + line for line in above if line.startswith("#")]
        _, has_comment, comment = source[last.end_mark.line][last.end_mark.column :].partition("#")
        lines.append(indent + entry + (f"  #{comment.rstrip()}" if has_comment else ""))
        next_line = last.end_mark.line + 1
    return "".join(f"{line}\n" for line in lines)


def _entries(node: yaml.Node | None, indent: str, dash: str = "") -> Iterator[tuple[str, str, yaml.Node, yaml.Node]]:
    """For each line of the layout: its indentation, its text, and its first and last value."""
    import yaml

    if isinstance(node, yaml.ScalarNode):
        yield indent, dash + yaml_text(node.value), node, node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _entries(item, indent, dash="- ")
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            label = f"{dash}{yaml_text(str(key.value))}:"
            if isinstance(value, yaml.ScalarNode):
                yield indent, f"{label} {yaml_text(value.value)}", key, value
            else:
                yield indent, label, key, key
                yield from _entries(value, indent + " " * (len(dash) + 2))
