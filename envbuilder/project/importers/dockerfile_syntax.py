"""Split a Dockerfile into instructions, and their scripts into commands. Nothing here knows what they mean."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from envbuilder.model.errors import InputError

_HEREDOC = r"""<<-?["']?(?P<end>[A-Za-z_]\w*)["']?"""
_SEPARATORS = ";&|()\n"


class Instruction(NamedTuple):
    keyword: str
    rest: str
    line: int


def instructions_in(text: str) -> Iterator[Instruction]:
    """Yield each instruction with its continued lines joined. A script between <<END and END follows on new lines."""
    lines = enumerate(text.split("\n"), start=1)
    joined, first = "", 0
    for number, line in lines:
        if line.lstrip().startswith("#") or not line.strip():
            continue
        first = first or number
        joined += line.rstrip().removesuffix("\\")
        if line.rstrip().endswith("\\"):
            continue
        if heredoc := re.search(_HEREDOC, joined):
            joined = joined.replace(heredoc[0], "")
            for _, script_line in lines:
                if script_line.strip() == heredoc["end"]:
                    break
                joined = joined[:-1] + script_line if joined.endswith("\\") else f"{joined}\n{script_line}"
        keyword, _, rest = re.sub(r"[ \t]+", " ", joined.lstrip()).partition(" ")
        yield Instruction(keyword.upper(), rest, first)
        joined, first = "", 0


def commands_in(script: str, where: str) -> Iterator[list[str]]:
    """Yield the words of each command in a script, and of those in a script that it gives to `sh -c`."""
    words = as_list(script) or _words_in(script, where)
    command: list[str] = []
    for word in [*words, ";"]:
        if word.strip(_SEPARATORS):
            command.append(word)
            continue
        if len(command) > 2 and command[0].endswith("sh") and re.fullmatch(r"-\w*c", command[1]):
            yield from commands_in(command[2], where)
        else:
            yield command
        command = []


def _words_in(script: str, where: str) -> list[str]:
    lexer = shlex.shlex(re.sub(r"(?m)(^|\s)#.*", "", script), posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        return list(lexer)
    except ValueError:
        raise InputError("a quotation is not closed", where=where) from None


def as_list(text: str) -> list[str]:
    """Return the words of an instruction in its JSON form; none if it is in the shell's."""
    with contextlib.suppress(ValueError, RecursionError):
        if text.startswith("["):
            return [str(word) for word in json.loads(text)]
    return []
