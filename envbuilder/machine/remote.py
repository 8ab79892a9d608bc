"""Run a script at the other end of a command prefix (srun, ssh, kubectl exec), and read the machine there."""

from __future__ import annotations

import base64
import io
import shlex
import zipfile
from collections.abc import Sequence

from envbuilder.machine import drivers, live, probe
from envbuilder.machine.model import Machine
from envbuilder.machine.text import read_machine
from envbuilder.model.errors import InputError, UnreachableError
from envbuilder.model.findings import finding
from envbuilder.model.versions import numbers
from envbuilder.system import processes
from envbuilder.system.pasted import Pasted

_STARTED = "ENVBUILDER-STARTED"


def parse_via(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a backslash is part of a Windows path
    try:
        words = list(lexer)
    except ValueError as error:
        raise InputError(f"--via {text!r}: {error}") from None
    if not words:
        raise InputError("--via is empty", hint="give a command prefix, such as 'ssh HOST' or 'srun --gres=gpu:1'")
    return words


def run_script(via: Sequence[str], script: str, timeout: float) -> tuple[int | None, str]:
    """The script's exit status (None after the time limit) and everything that it printed.

    ssh has a shell read its arguments again and srun does not, so no one quoting suits both, and the script goes
    through standard input. kubectl and docker pass that on only with -i, but they keep arguments whole.
    """
    whole = f"{{ echo {_STARTED}\n{script}\n}} </dev/null 2>&1; exit\n"
    try:
        status, output, errors = processes.run([*via, "sh"], feed=whole.encode(), timeout=timeout)
        if status == 0 and _STARTED not in output:
            status, output, errors = processes.run([*via, "sh", "-c", whole], timeout=timeout)
    except OSError as error:
        raise UnreachableError(f"cannot run {via[0]!r}: {error.strerror}") from None
    if _STARTED not in output:
        outcome = f"did not start within {timeout:.0f} s" if status is None else processes.describe_exit(status)
        said = " ".join((errors or output).strip().splitlines()[-3:])
        hint = "a busy queue needs a longer --wait" if status is None else "check that the prefix runs `hostname`"
        raise UnreachableError(f"`{shlex.join(via)}` {outcome}" + (f": {said}" if said else ""), hint=hint)
    return status, output.partition(_STARTED)[2] + errors


def _detection_script() -> str:
    """Carries the probe and nvidia-ml-py along, and falls back on nvidia-smi where there is no Python."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(probe.__file__, "probe.py")
        archive.write(live.pynvml_path(), "pynvml.py")
    unpack = (
        "import base64, io, os, subprocess, sys, tempfile, zipfile\n"
        "with tempfile.TemporaryDirectory() as folder:\n"
        f"    zipfile.ZipFile(io.BytesIO(base64.b64decode('{base64.b64encode(packed.getvalue()).decode()}')))"
        ".extractall(folder)\n"
        "    sys.exit(subprocess.call([sys.executable, '-I', os.path.join(folder, 'probe.py'), 'all', folder]))\n"
    )
    query = f"$limit nvidia-smi {probe.SMI_QUERY}"
    return f"""for python in python3 python /usr/libexec/platform-python; do
  if "$python" -c 'import sys, ctypes, zlib; sys.exit(sys.version_info < (3, 6))' 2>/dev/null; then
    "$python" - <<'PYTHON' && exit
{unpack}PYTHON
  fi
done
limit=; command -v timeout >/dev/null && limit='timeout -s KILL {probe.TIME_LIMIT:.0f}'
$limit nvidia-smi; status=$?
[ $status = 0 ] && {{ {query},compute_cap --format=csv || {query} --format=csv; }}
echo "ENVBUILDER-SMI $status $(uname -m) $(getconf GNU_LIBC_VERSION) visible=${{CUDA_VISIBLE_DEVICES-all}}"
"""


def detect_via(via: Sequence[str], wait: float) -> Machine:
    """`wait` is how long the prefix may take to start; the probe's own time comes on top."""
    import re

    _, output = run_script(via, _detection_script(), wait + probe.TIME_LIMIT + 3)
    if readings := probe.last_reading(output):
        return live.interpret(readings)
    tail = re.search(r"ENVBUILDER-SMI (\d+) (\S*) (?:glibc (\S+))? visible=(\S*)", output)
    if not tail:
        raise UnreachableError(f"`{shlex.join(via)}` ended before it gave a reading", hint="try a longer --wait")
    if tail[1] == "127":
        raise UnreachableError(f"`{shlex.join(via)}` reaches a machine with neither Python 3.6+ nor nvidia-smi")
    machine = read_machine(Pasted(output), prose=False)
    hung = [
        finding("driver-hung", "error", "the NVIDIA driver hangs: no answer from nvidia-smi", "reboot that machine")
    ]
    machine = machine._replace(
        os=machine.os or "linux",
        gpus=tuple(live.visible_among(list(machine.gpus), None if tail[4] == "all" else tail[4])),
        arch=tail[2] or None,
        glibc=numbers(tail[3] or "") or None,
        findings=(*(hung if tail[1] in ("124", "137") else []), *machine.findings),
        probed=True,
        has_hardware=bool(machine.gpus),
    )
    return machine._replace(max_cuda=drivers.max_cuda(machine))
