"""Start a program inside an environment, writing nothing into its prefix."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from envbuilder.environment import activation
from envbuilder.environment.generation import Generation
from envbuilder.environment.layout import OWN_FOLDER
from envbuilder.environment.store import Environment
from envbuilder.model.errors import CommandNotFoundError, NotExecutableError


def writable(folder: Path, purpose: str) -> Path:
    """`folder` if it can be made and written to, else a private one among the temporary files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    import tempfile

    if sys.platform == "win32":
        return Path(tempfile.mkdtemp(prefix="envbuilder-"))
    base = Path(tempfile.gettempdir(), f"envbuilder-{os.getuid()}")
    base.mkdir(0o700, exist_ok=True)
    # Compiled code is loaded from here, so a folder that another user made will not do.
    if base.is_symlink() or base.stat().st_uid != os.getuid():
        base = Path(tempfile.mkdtemp(prefix="envbuilder-"))
    (base / purpose).mkdir(exist_ok=True)
    return base / purpose


def variables_for(environment: Environment, generation: Generation, warming: bool = False) -> dict[str, str]:
    """`warming` lets an old Python, which can keep bytecode only beside the source, write it this once."""
    env = activation.activated(generation.prefix, generation.record.variables, os.environ)
    env["ENVBUILDER_ENV"] = environment.name
    if generation.stack.python >= (3, 8):
        # On Windows the longer paths would pass the limit of 260 characters, and no cluster shares the prefix.
        if not activation.WINDOWS and not env.get("PYTHONPYCACHEPREFIX"):
            env["PYTHONPYCACHEPREFIX"] = str(writable(environment.bytecode_folder, "bytecode"))
    elif not warming:
        env.setdefault("PYTHONDONTWRITEBYTECODE", "1")
    if not activation.WINDOWS and not os.access(os.path.expanduser("~"), os.W_OK):
        env.setdefault("CUDA_CACHE_PATH", str(writable(Path("~/.nv/ComputeCache").expanduser(), "jit")))
    return env


def command_line(prefix: Path, command: Sequence[str], env: dict[str, str], ours_too: bool = False) -> list[str]:
    """`command` with its program found, behind the activation scripts of packages such as GDAL, if there are any."""
    program = shutil.which(command[0], path=env["PATH"])
    if not program:
        if os.path.isfile(command[0]):
            hint = f"run `chmod +x {shlex.quote(command[0])}`, or put its interpreter first, as in `python train.py`"
            raise NotExecutableError(
                f"{command[0]} is not executable", hint="put `python` before it" if activation.WINDOWS else hint
            )
        raise CommandNotFoundError(f"{command[0]}: no such command in the environment or on PATH")
    suffix = "bat" if activation.WINDOWS else "sh"
    scripts = [
        str(p) for p in sorted(prefix.glob(f"etc/conda/activate.d/*.{suffix}")) if ours_too or p.stem != "envbuilder"
    ]
    if scripts and activation.WINDOWS:
        env.update(_after_batch_files(scripts, env))
    elif scripts:
        source = "".join(f". {shlex.quote(script)} >&2; " for script in scripts) + 'exec "$@"'
        return [shutil.which("bash") or "/bin/sh", "-c", source, "envbuilder", program, *command[1:]]
    return [program, *command[1:]]


def _after_batch_files(scripts: list[str], env: dict[str, str]) -> dict[str, str]:
    """The variables that batch files leave behind. The user's command itself never goes through cmd."""
    import subprocess

    names = {f"_ENVBUILDER_SCRIPT{index}": script for index, script in enumerate(scripts)}
    calls = " & ".join(f'call "%{name}%" >nul' for name in names)
    done = subprocess.run(f'cmd /d /u /s /c "{calls} & set"', env=env | names, capture_output=True, check=False)
    pairs = (line.partition("=") for line in done.stdout.decode("utf-16-le", "replace").splitlines())
    changed = {name.upper(): value for name, equals, value in pairs if name and equals and name not in names}
    return {name: value for name, value in changed.items() if "\n" not in env.get(name, "")}


def shell_command(prefix: Path) -> list[str]:
    if activation.WINDOWS:
        # PowerShell adds the user's own module folder to the two that Windows sets.
        in_powershell = len(os.environ.get("PSMODULEPATH", "").split(";")) > 2 and "PROMPT" not in os.environ
        return ["powershell", "-NoLogo"] if in_powershell else [os.environ.get("COMSPEC", "cmd.exe")]
    shell = os.environ.get("SHELL") or "/bin/sh"
    return [shell, "--rcfile", str(prefix / OWN_FOLDER / "bashrc")] if Path(shell).name == "bash" else [shell]


def exec_command(command: list[str], env: dict[str, str]) -> int:
    """Replace this process, so that signals and the exit status are the program's own. Windows cannot, and waits."""
    import signal

    sys.stdout.flush()
    if sys.platform != "win32":
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execve(command[0], command, env)
        except OSError as error:  # the file is there, so what is missing or wrong is its interpreter
            hint = "check its #! line and that its line ends are not Windows', or put `python` before it"
            raise NotExecutableError(f"{command[0]} cannot be started: {error.strerror}", hint=hint) from None
    import subprocess

    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command, env=env)
