"""Make a report fit to be posted in public."""

from __future__ import annotations

import getpass
import re
import socket

from envbuilder.model.redact import redact

_HOME_FOLDER = r"((?:/home|[\\/]Users)[\\/]+)([^\\/\n:'\"]{1,64})(?=[\\/])"
_HOST_MENTION = r"(?:hostname: |information for host: |running on this host \(|\w@)([\w.-]{2,253})"
_TOKENS = (
    (
        r"(?i)\b([\w-]{0,40}(?:token|secret|password|passwd|api[_-]?key|access[_-]?key)\w{0,20}[\"']?\s?[=:]\s?)\S+",
        r"\1***",
    ),
    (r"(?i)\b(bearer|basic) [\w.~+/=-]{12,}", r"\1 ***"),
    (r"\b(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox\w-|pypi-|AKIA)[\w-]{12,}", "***"),
    (r"\b(GPU|MIG)-[\da-f]{8}-[\da-f-]+", r"\1-***"),
)
# Accounts and hosts named after the software, the system or a role. They point to nobody, and the report needs the
# same words for other things: /home/nvidia/ is hidden, and nvidia-smi stays.
_IMPERSONAL = (
    r"(?i)nvidia|cuda|cudnn|gpu|cpu|driver|jetson|tesla|titan|quadro|geforce|[grt]tx|[ahklptv]\d{1,3}"
    r"|tensorflow|tf|keras|numpy|xla|python\d?|pip|(ana|mini)?conda\d?|mamba|jupyter|envbuilder|envs?|venv|lib|bin"
    r"|linux|ubuntu|debian|centos|fedora|windows|wsl\d?|docker|localhost|local"
    r"|root|user|admin|dev|test|build|runner|app|data|home|host|server|node|machine"
)


def _own_names() -> dict[str, str]:
    """This machine's host and user names, each with what stands in for it."""
    host = socket.gethostname()
    names = {host: "HOST", host.partition(".")[0]: "HOST"}
    try:
        return names | {getpass.getuser(): "USER"}
    except (KeyError, OSError, ImportError):  # a container user with no name
        return names


def anonymise(text: str) -> str:
    """`text` without credentials, user names, host names, GPU ids and anything shaped like a token."""
    text = redact(text)
    names = {name: "USER" for _, name in re.findall(_HOME_FOLDER, text)}
    names |= dict.fromkeys(re.findall(_HOST_MENTION, text), "HOST") | _own_names()
    text = re.sub(_HOME_FOLDER, r"\1USER", text)
    text = re.sub(r"[\w.+-]{1,64}@(?=\w)", "USER@", text)
    for pattern, stand_in in _TOKENS:
        text = re.sub(pattern, stand_in, text)
    personal = [name for name in names if name and not re.fullmatch(_IMPERSONAL, name)]
    for name in sorted(personal, key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z\d]){re.escape(name)}(?![A-Za-z\d])", names[name], text)
    return text
