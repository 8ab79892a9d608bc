"""Ask nvidia-smi about the GPUs. None of envbuilder's own parsers is used, since this is what they are judged by."""

import os
import re
import shutil
from typing import NamedTuple

from envbuilder.model.documents import Json
from envbuilder.system import processes

_FIELDS = ("index", "uuid", "name", "memory.total", "compute_mode")
# nvidia-smi refuses a whole query for one field that it does not know, so these are each asked for alone.
_OPTIONAL_FIELDS = ("driver_version", "compute_cap", "mig.mode.current")
_FOLDERS_OFF_THE_PATH = ("/usr/lib/wsl/lib", "/usr/local/nvidia/bin", r"C:\Program Files\NVIDIA Corporation\NVSMI")
_CUDA_IN_TABLE = r"CUDA (?:UMD )?Version: (\d+\.\d+)"
_MODES = {
    "Default": "default",
    "Exclusive_Process": "exclusive",
    "Exclusive_Thread": "exclusive",
    "Prohibited": "prohibited",
}


class SmiGpu(NamedTuple):
    """One GPU as nvidia-smi gives it. None is what it does not report."""

    number: int  # its index
    uuid: str | None
    name: str | None
    memory_mib: int | None
    compute_mode: str | None
    driver: str | None
    capability: str | None
    has_mig: bool


class Listing(NamedTuple):
    gpus: list[SmiGpu]
    cuda: str | None


def _query(*fields: str) -> list[str]:
    return [f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]


def ask(seconds: float) -> Json | None:
    """Return nvidia-smi's status and text for each question; None if there is no such program."""
    program = shutil.which("nvidia-smi", path=os.pathsep.join([*os.get_exec_path(), *_FOLDERS_OFF_THE_PATH]))
    if not program:
        return None
    questions = {"gpus": _query(*_FIELDS), "table": [], "list": ["-L"]}
    questions |= {field: _query("index", field) for field in _OPTIONAL_FIELDS}
    answers = {}
    for name, arguments in questions.items():
        done = processes.run([program, *arguments], timeout=seconds)
        answers[name] = {"status": done.status, "output": done.output + done.errors}
        if done.status is None:
            break
    return answers


def why_it_failed(answers: Json) -> str | None:
    """Return what nvidia-smi said in place of its GPUs, if it did."""
    if any(answer["status"] is None for answer in answers.values()):
        return "nvidia-smi gave no answer in time"
    status, output = answers["gpus"]["status"], answers["gpus"]["output"]
    return f"nvidia-smi {processes.describe_exit(status)}: {' '.join(output.split())}" if status else None


def parse(answers: Json) -> Listing:
    """Parse what `ask` returns."""
    optional = {field: dict(_rows(answers.get(field), columns=2)) for field in _OPTIONAL_FIELDS}
    gpus = []
    for index, uuid, name, memory, mode in _rows(answers["gpus"], columns=len(_FIELDS)):
        gpu = SmiGpu(
            number=int(index),
            uuid=_reported(uuid),
            name=_reported(name),
            memory_mib=int(memory) if memory.isdecimal() else None,
            compute_mode=_MODES.get(mode),
            driver=_reported(optional["driver_version"].get(index)),
            capability=_reported(optional["compute_cap"].get(index)),
            has_mig=optional["mig.mode.current"].get(index) == "Enabled",
        )
        gpus.append(gpu)
    cuda = re.search(_CUDA_IN_TABLE, answers.get("table", {}).get("output", ""))
    return Listing(gpus, cuda[1] if cuda else None)


def _rows(answer: Json | None, columns: int) -> list[list[str]]:
    """Return the rows of a query's answer, without the warnings that may stand among them."""
    if not answer or answer["status"] != 0:
        return []
    rows = [[cell.strip() for cell in line.split(",")] for line in answer["output"].splitlines()]
    return [row for row in rows if len(row) == columns and row[0].isdecimal()]


def _reported(cell: str | None) -> str | None:
    """Return None for the likes of [N/A] and [Not Supported]."""
    return None if not cell or cell == "N/A" or cell.startswith("[") else cell
