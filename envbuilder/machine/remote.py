"""The machine at the other end of a command prefix (srun, ssh, kubectl exec)."""

import io
import os
import re
import shlex
from collections.abc import Sequence

from envbuilder.machine import drivers, live, probe
from envbuilder.machine.collecting import pynvml_path
from envbuilder.machine.model import Machine
from envbuilder.machine.readings import parse_readings
from envbuilder.machine.text import read_machine
from envbuilder.model.errors import InputError, UnreachableError
from envbuilder.model.findings import finding
from envbuilder.model.versions import numbers
from envbuilder.system import processes
from envbuilder.system.pasted import Pasted

_STARTED = "ENVBUILDER-STARTED"  # a script's first output, which tells it from what the prefix itself prints
_LINES_QUOTED = 3  # of a failed prefix's last words
_SPARE_SECONDS = 3  # for starting Python and unpacking the probe

# Runs the probe with the first Python that is fit for it. Without one, it asks nvidia-smi and ends with a summary.
_DETECTION_SCRIPT = """\
for python in python3 python /usr/libexec/platform-python; do
  if "$python" -c 'import sys, ctypes, zlib; sys.exit(sys.version_info < (3, 6))' 2>/dev/null; then
    "$python" - <<'PYTHON' && exit
import base64, io, os, subprocess, sys, tempfile, zipfile
with tempfile.TemporaryDirectory() as folder:
    zipfile.ZipFile(io.BytesIO(base64.b64decode('{packed_probe}'))).extractall(folder)
    sys.exit(subprocess.call([sys.executable, '-I', os.path.join(folder, 'probe.py'), 'all', folder]))
PYTHON
  fi
done
limit=; command -v timeout >/dev/null && limit='timeout -s KILL {seconds:.0f}'
$limit nvidia-smi; status=$?
[ $status = 0 ] && {{ $limit nvidia-smi {query},compute_cap --format=csv || $limit nvidia-smi {query} --format=csv; }}
echo "ENVBUILDER-SMI $status $(uname -m) $(getconf GNU_LIBC_VERSION) visible=${{CUDA_VISIBLE_DEVICES-all}}"
"""
_SUMMARY = r"ENVBUILDER-SMI (?P<status>\d+) (?P<arch>\S*) (?:glibc (?P<glibc>\S+))? visible=(?P<visible>\S*)"
# nvidia-smi's status in the summary: from the shell, and from `timeout`.
_NOT_FOUND = "127"
_TIMED_OUT = ("124", "137")


def parse_via(text: str) -> list[str]:
    """Split the value of --via into words, as a shell would."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""  # a backslash is part of a Windows path
    try:
        words = list(lexer)
    except ValueError as error:
        raise InputError(f"--via {text!r}: {error}") from None
    if not words:
        raise InputError("--via is empty", hint="give a command prefix, such as 'ssh HOST' or 'srun --gres=gpu:1'")
    return words


def run_script(via: Sequence[str], script: str, timeout: float) -> tuple[int | None, str]:
    """Run a shell script behind a prefix. Return its exit status (None after the time limit) and all that it printed.

    ssh has a shell read its arguments again and srun does not, so no one quoting suits both, and the script goes
    through standard input. kubectl and docker pass that on only with -i, but they keep arguments whole.
    """
    whole = f"{{ echo {_STARTED}\n{script}\n}} </dev/null 2>&1; exit\n"
    try:
        done = processes.run([*via, "sh"], feed=whole.encode(), timeout=timeout)
        if done.status == 0 and _STARTED not in done.output:
            done = processes.run([*via, "sh", "-c", whole], timeout=timeout)
    except OSError as error:
        raise UnreachableError(f"cannot run {via[0]!r}: {error.strerror}") from None
    _, has_started, output = done.output.partition(_STARTED)
    if not has_started:
        raise _never_started(via, done, timeout)
    return done.status, output + done.errors


def _never_started(via: Sequence[str], done: processes.Completed, timeout: float) -> UnreachableError:
    if done.status is None:
        problem = f"`{shlex.join(via)}` did not start within {timeout:.0f} s"
        hint = "a busy queue needs a longer --wait"
    else:
        problem = f"`{shlex.join(via)}` {processes.describe_exit(done.status)}"
        hint = "check that the prefix runs `hostname`"
    if lines := (done.errors or done.output).strip().splitlines():
        problem += f": {' '.join(lines[-_LINES_QUOTED:])}"
    return UnreachableError(problem, hint=hint)


def detect_via(via: Sequence[str], wait: float) -> Machine:
    """Return the machine behind a prefix. `wait` is how long the prefix may take to start; probing comes on top."""
    script = _DETECTION_SCRIPT.format(packed_probe=_packed_probe(), seconds=probe.time_limit(1), query=probe.SMI_QUERY)
    if users_limit := os.environ.get(probe.TIME_LIMIT_VARIABLE):  # ssh does not pass variables on
        script = f"export {probe.TIME_LIMIT_VARIABLE}={shlex.quote(users_limit)}\n{script}"
    _, output = run_script(via, script, wait + probe.time_limit() + _SPARE_SECONDS)
    if document := probe.last_reading(output):
        return live.interpret(parse_readings(document))

    summary = re.search(_SUMMARY, output)
    if not summary:
        raise UnreachableError(f"`{shlex.join(via)}` ended before it gave a reading", hint="try a longer --wait")
    if summary["status"] == _NOT_FOUND:
        raise UnreachableError(f"`{shlex.join(via)}` reaches a machine with neither Python 3.6+ nor nvidia-smi")
    return _machine_from_smi(output, summary)


def _packed_probe() -> str:
    """Return the probe and nvidia-ml-py as a zip in base64, since the other machine has neither."""
    import base64
    import zipfile  # here, since it is slow to import and every command loads this module

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(probe.__file__, "probe.py")
        archive.write(pynvml_path(), "pynvml.py")
    return base64.b64encode(packed.getvalue()).decode()


def _machine_from_smi(output: str, summary: re.Match[str]) -> Machine:
    """Return a machine that has no Python, from what nvidia-smi printed there and the script's `_SUMMARY`."""
    from_smi = read_machine(Pasted(output), prose=False)
    findings = from_smi.findings
    if summary["status"] in _TIMED_OUT:
        message = "the NVIDIA driver hangs: no answer from nvidia-smi"
        findings = (finding("driver-hung", "error", message, "reboot that machine"), *findings)
    visible_devices = None if summary["visible"] == "all" else summary["visible"]
    machine = from_smi._replace(
        os=from_smi.os or "linux",
        gpus=tuple(live.visible_among(from_smi.gpus, visible_devices)),
        arch=summary["arch"] or None,
        glibc=numbers(summary["glibc"] or "") or None,
        findings=findings,
        probed=True,
        has_hardware=bool(from_smi.gpus),
    )
    return machine._replace(max_cuda=drivers.max_cuda(machine))
