"""Make a report fit to be posted in public."""

import getpass
import re
import socket

from envbuilder.model.redact import redact

_HOME_FOLDER = r"(?P<parent>(?:/home|[\\/]Users)[\\/]+)(?P<user>[^\\/\n:'\"]{1,64})(?=[\\/])"
# The driver's diagnostics name the host, and so does a shell's prompt.
_HOST_MENTION = r"(?:hostname: |information for host: |running on this host \(|\w@)([\w.-]{2,253})"
_USER_BEFORE_HOST = r"[\w.+-]{1,64}@(?=\w)"
_SECRET_SETTING = r"[\w-]{0,40}(?:token|secret|password|passwd|api[_-]?key|access[_-]?key)\w{0,20}"
# Each pattern, and what stands in for it.
_TOKENS = {
    rf"(?i)\b({_SECRET_SETTING}[\"']?\s?[=:]\s?)\S+": r"\1***",
    r"(?i)\b(bearer|basic) [\w.~+/=-]{12,}": r"\1 ***",  # an Authorization header
    r"\b(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox\w-|pypi-|AKIA)[\w-]{12,}": "***",  # well-known services' tokens
    r"\b(GPU|MIG)-[\da-f]{8}-[\da-f-]+": r"\1-***",
}
# Accounts and hosts named after the software, the system or a role. They point to nobody, and the report needs the
# same words for other things: /home/nvidia/ is hidden, and nvidia-smi stays.
_IMPERSONAL = (
    r"(?i)nvidia|cuda|cudnn|gpu|cpu|driver|jetson|tesla|titan|quadro|geforce|[grt]tx|[ahklptv]\d{1,3}"
    r"|tensorflow|tf|keras|numpy|xla|python\d?|pip|(ana|mini)?conda\d?|mamba|jupyter|envbuilder|envs?|venv|lib|bin"
    r"|linux|ubuntu|debian|centos|fedora|windows|wsl\d?|docker|localhost|local"
    r"|root|user|admin|dev|test|build|runner|app|data|home|host|server|node|machine"
)


def anonymise(text: str) -> str:
    """Return `text` without credentials, user names, host names, GPU ids and anything shaped like a token."""
    text = redact(text)
    stand_ins = _names_in(text) | _own_names()
    text = re.sub(_HOME_FOLDER, r"\g<parent>USER", text)
    text = re.sub(_USER_BEFORE_HOST, "USER@", text)
    for pattern, stand_in in _TOKENS.items():
        text = re.sub(pattern, stand_in, text)
    personal = [name for name in stand_ins if name and not re.fullmatch(_IMPERSONAL, name)]
    # The longest first, since one name may be a part of another.
    for name in sorted(personal, key=len, reverse=True):
        as_whole_word = rf"(?<![A-Za-z\d]){re.escape(name)}(?![A-Za-z\d])"
        text = re.sub(as_whole_word, stand_ins[name], text)
    return text


def _names_in(text: str) -> dict[str, str]:
    """Return the user and host names that a text gives away, each with what stands in for it."""
    users = {folder["user"]: "USER" for folder in re.finditer(_HOME_FOLDER, text)}
    hosts = dict.fromkeys(re.findall(_HOST_MENTION, text), "HOST")
    return users | hosts


def _own_names() -> dict[str, str]:
    """Return this machine's host and user names, each with what stands in for it."""
    host = socket.gethostname()
    short_host, _, _ = host.partition(".")
    names = {host: "HOST", short_host: "HOST"}
    try:
        return names | {getpass.getuser(): "USER"}
    except (KeyError, OSError, ImportError):  # a container user with no name
        return names
