"""Render templates/, with one quoting filter for each language that we write."""

from __future__ import annotations

import functools
import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


def yaml_text(text: str) -> str:
    """Plain where that is safe and reads better, else a JSON string, which is YAML too."""
    plain = re.fullmatch(r"[A-Za-z][\w.,=<>!~*\[\]/+-]*", text, re.ASCII)
    if plain and text.lower() not in ("y", "n", "yes", "no", "on", "off", "true", "false", "null"):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return re.sub("[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", quoted)


def comment(text: object) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


def batch_text(text: str) -> str:
    """For the right side of an unquoted `set NAME=`. A caret and an empty line make a line break."""
    return re.sub(r'([\^"&|<>()])', r"^\1", text).replace("%", "%%").replace("\r", "").replace("\n", "^\n\n")


def powershell_text(text: str) -> str:
    """PowerShell takes curly single quotes for straight ones."""
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", text) + "'"


def fish_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2

    package = Path(__file__).parent.parent
    folder = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        yaml=yaml_text, comment=comment, sh=shlex.quote, bat=batch_text, ps=powershell_text, fish=fish_text
    )
    return environment


def load(template: str) -> jinja2.Template:
    return _environment().get_template(f"{template}.j2")


def render(template: str, **values: Any) -> str:
    return load(template).render(**values)
