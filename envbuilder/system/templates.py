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

_PLAIN_YAML = r"[A-Za-z][\w.,=<>!~*\[\]/+-]*"
_YAML_KEYWORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
# JSON leaves these as they are, and YAML refuses them or takes them for line breaks.
_UNSAFE_IN_YAML = "[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]"


def yaml_text(text: str) -> str:
    """Quote for YAML: plain where that is safe and reads better, else as a JSON string, which is YAML too."""
    if re.fullmatch(_PLAIN_YAML, text, re.ASCII) and text.lower() not in _YAML_KEYWORDS:
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return re.sub(_UNSAFE_IN_YAML, lambda found: f"\\u{ord(found.group()):04x}", quoted)


def comment(text: object) -> str:
    """Return `text` as one printable line, which cannot break out of a comment."""
    printable = "".join(character if character.isprintable() else " " for character in str(text))
    return " ".join(printable.split())


def batch_text(text: str) -> str:
    """Quote for the right side of a batch file's bare `set NAME=`."""
    escaped = re.sub(r'[\^"&|<>()]', r"^\g<0>", text).replace("%", "%%")
    return escaped.replace("\r", "").replace("\n", "^\n\n")  # a caret and an empty line make a line break


def powershell_text(text: str) -> str:
    """Quote for PowerShell, which takes curly single quotes for straight ones."""
    doubled = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text)
    return f"'{doubled}'"


def powershell_ascii(text: str) -> str:
    """Quote for PowerShell in one line of ASCII. It reads a program's output by lines, in the console's code page."""

    def code_units(found: re.Match[str]) -> str:
        data = found.group().encode("utf-16-be", "surrogatepass")
        return "".join(f"$([char]0x{data[index : index + 2].hex()})" for index in range(0, len(data), 2))

    if re.fullmatch("[ -~]*", text):
        return powershell_text(text)
    escaped = re.sub('[`"$]', r"`\g<0>", text)
    return '"' + re.sub("[^ -~]+", code_units, escaped) + '"'


def fish_text(text: str) -> str:
    """Quote for the fish shell."""
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"


def _template_folder() -> Path:
    """Return templates/, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "templates"
    return installed if installed.is_dir() else package.parent / "templates"


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_template_folder()),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        yaml=yaml_text, comment=comment, sh=shlex.quote, bat=batch_text, ps=powershell_text, fish=fish_text
    )
    environment.filters["ps_ascii"] = powershell_ascii
    return environment


def load_template(template: str) -> jinja2.Template:
    """Return the compiled template, named without its .j2."""
    return _environment().get_template(f"{template}.j2")


def render(template: str, **values: Any) -> str:
    """Return the text of a template with `values` filled in."""
    return load_template(template).render(**values)
