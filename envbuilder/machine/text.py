"""A machine from pasted text: nvidia-smi in its several forms, deviceQuery, a framework's log, or a person's words."""

from __future__ import annotations

import contextlib
import csv
import re
from collections.abc import Callable, Sequence

from envbuilder.machine import names
from envbuilder.machine.model import Gpu, Machine
from envbuilder.machine.names import gpu_named
from envbuilder.machine.statuses import REBOOT
from envbuilder.model.errors import InputError
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import System
from envbuilder.model.versions import Driver, Numbers, is_device_manager_version, numbers, parse_capability
from envbuilder.system.pasted import Pasted

_DRIVER = r"\d{3}\.\d{1,3}(?:\.\d{1,3})?"
_DEVICE_MANAGER = r"\d{1,2}\.\d{1,2}\.1\d\.\d{1,4}"
# "Driver" in the languages that most reports come in.
_DRIVER_WORD = (
    r"(?:drivers?|treiber|pilote|controlador"
    r"|\u9a71\u52a8|\u30c9\u30e9\u30a4\u30d0|\u0434\u0440\u0430\u0439\u0432\u0435\u0440)"
)
# A header that a spreadsheet has rewritten is known by one of these besides the name.
_CSV_FIELDS = {"index", "uuid", "driver_version", "compute_cap", "timestamp", "pci.bus_id", "pstate", "count"}
_CSV_FIELDS |= {"memory.total", "memory.used", "memory.free", "utilization.gpu", "temperature.gpu", "power.draw"}
_FAILURES = {
    "driver/libraryversionmismatch": (
        "driver-library-mismatch",
        "the NVIDIA kernel module and the driver's libraries are of different versions",
        REBOOT,
    ),
    "couldn'tcommunicatewiththenvidiadriver": (
        "driver-not-loaded",
        "the NVIDIA driver is not running",
        "run `sudo modprobe nvidia` (Secure Boot refuses unsigned modules), or reinstall the driver and reboot",
    ),
    "unabletodeterminethedevicehandle": ("gpu-lost", "a GPU has fallen off the bus", "reboot; check power and cooling"),
    "failedtoinitializenvml:unknownerror": (
        "driver-start-failed",
        "NVML fails to start; in a container this means that it has lost access to the GPU",
        "restart the container, or reboot",
    ),
    "nodeviceswerefound": (
        "driver-start-failed",
        "the driver runs and could start no GPU",
        "look for RmInitAdapter in `dmesg`; Blackwell GPUs need the open kernel modules",
    ),
}


# Reads the GPUs that a framework's log names.
LogReader = Callable[[Pasted], list[Gpu]]


def read_machine(pasted: Pasted, log_readers: Sequence[LogReader] = (), prose: bool = True) -> Machine:
    """What the text does not settle stays None."""
    gpus: list[Gpu] = []
    for reader in (_query_csv, _smi_table, _smi_report, _device_query, *log_readers, _smi_list):
        found = reader(pasted)
        if found and (not gpus or (_unsettled(gpus) and not _unsettled(found) and len(found) == len(gpus))):
            memory = [gpu.memory_mib for gpu in gpus or found]
            used = [gpu.used_mib for gpu in gpus or found]
            gpus = [
                g._replace(memory_mib=m or g.memory_mib, used_mib=u)
                for g, m, u in zip(found, memory, used, strict=True)
            ]
    if prose and (not gpus or (len(gpus) == 1 and _unsettled(gpus))):
        told = _mentioned(pasted)
        start = gpus[0].name.lower().removeprefix("nvidia ").removeprefix("geforce ").rstrip(". ") if gpus else ""
        if not gpus:
            gpus = told
        elif told and start in told[0].name.lower():
            gpus = [gpus[0]._replace(capability=told[0].capability)]
    failures: list[Finding] = [
        finding(code, "error", message, fix, pasted.quote(at, at + len(phrase)))
        for phrase, (code, message, fix) in _FAILURES.items()
        if (at := pasted.flat.find(phrase)) >= 0
    ]
    return Machine(
        os=_system(pasted, prose),
        gpus=tuple(gpus),
        driver=_driver(pasted),
        max_cuda=_max_cuda(pasted),
        findings=(*failures, *names.warn_of_unidentified(tuple(gpus))),
    )


def _unsettled(gpus: list[Gpu]) -> bool:
    return any(gpu.capability is None for gpu in gpus)


def _smi_table(pasted: Pasted) -> list[Gpu]:
    found: dict[str, Gpu] = {}
    row = r"\| {0,4}(\d{1,2}) {1,8}(\S[^|]{1,60}?) {1,40}(On|Off|WDDM|TCC|MCDM|N/A)\*? {0,8}\| {0,8}[\dA-Fa-f]{4,8}:"
    for index, line in enumerate(pasted.lines):
        if match := re.search(row, line[:400]):
            below = " ".join(text[:400] for text in pasted.lines[index + 1 : index + 3])
            memory = re.search(r"(\d{1,7}) ?Mi?B */ *(\d{1,7}) ?Mi?B", below)
            found[match[1]] = gpu_named(match[2], None, int(memory[2]) if memory else None)._replace(
                used_mib=int(memory[1]) if memory else None,
                driver_model=match[3] if match[3] in ("WDDM", "TCC", "MCDM") else None,
            )
    return list(found.values())


def _smi_report(pasted: Pasted) -> list[Gpu]:
    gpus = []
    for block in re.split(r"Product Name {0,60}: ", pasted.text)[1:65]:
        memory = re.search(r"FB Memory Usage\s+Total +: (\d{1,7}) MiB", block)
        gpus.append(gpu_named(block.partition("\n")[0], None, int(memory[1]) if memory else None))
    return gpus


def _smi_list(pasted: Pasted) -> list[Gpu]:
    rows = re.findall(r"GPU (\d{1,2}): (.{2,80}?) \(UUID: (GPU-[\w-]+)", pasted.text)
    return list({index: gpu_named(name)._replace(uuid=uuid) for index, name, uuid in rows}.values())


def _cells(line: str, delimiter: str) -> list[str]:
    """One row, without the empty cells that a spreadsheet pads it with."""
    cells = [cell.strip() for cell in next(csv.reader([line[:2000]], delimiter=delimiter, skipinitialspace=True), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _csv_header(line: str) -> tuple[list[str], str] | None:
    """The fields and the delimiter of a table that starts at this line, as nvidia-smi or a spreadsheet writes it."""
    if query := re.search(r"--query-gpu=([\w.,]+).*noheader", line[:2000]):
        return [field.removeprefix("gpu_") for field in query[1].split(",")], ","
    for delimiter in ",;\t|" if "name" in line[:2000].lower() else "":
        titles = [cell.partition(" [")[0] for cell in _cells(line, delimiter)]
        fields = [title.lower().replace(" ", "_").removeprefix("gpu_") for title in titles]
        is_as_nvidia_wrote = delimiter == "," and all(re.fullmatch(r"[a-z_.]+", title) for title in titles)
        if "name" in fields and len(fields) > 1 and (is_as_nvidia_wrote or not _CSV_FIELDS.isdisjoint(fields)):
            return fields, delimiter
    return None


def _csv_rows(pasted: Pasted) -> list[dict[str, str]]:
    """The rows of `nvidia-smi --query-gpu=... --format=csv`."""
    header: list[str] = []
    rows, delimiter = [], ","
    for line in pasted.lines:
        if found := _csv_header(line):
            header, delimiter = found
        elif header and (cells := _cells(line, delimiter)):
            if len(cells) == len(header):
                rows.append({field: _as_nvidia_wrote(field, cell) for field, cell in zip(header, cells, strict=True)})
            else:
                header = []
    return rows[:64]


def _as_nvidia_wrote(field: str, cell: str) -> str:
    """Undo what a spreadsheet does to numbers: a decimal comma, and 8 for 8.0."""
    if field in ("driver_version", "compute_cap"):
        cell = cell.replace(",", ".")
    return f"{cell}.0" if field == "compute_cap" and cell.isdecimal() else cell


def _query_csv(pasted: Pasted) -> list[Gpu]:
    return [
        gpu_named(row["name"], row.get("compute_cap"), next(iter(numbers(row.get("memory.total", ""))), None))._replace(
            uuid=row.get("uuid")
        )
        for row in _csv_rows(pasted)
        if "name" in row
    ]


def _device_query(pasted: Pasted) -> list[Gpu]:
    gpus = []
    for block in re.split(r'Device \d{1,2}: "', pasted.text)[1:65]:
        capability = re.search(r"version number: +(\d{1,2}\.\d)", block)
        memory = re.search(r"global memory: +(\d{1,7}) MBytes", block)
        name = block[:100].partition('"')[0]
        gpus.append(gpu_named(name, capability[1] if capability else None, int(memory[1]) if memory else None))
    return gpus


def _mentioned(pasted: Pasted) -> list[Gpu]:
    """The first GPU that the writer names. A post that names two is usually comparing machines."""
    text = pasted.text
    stated = re.search(r"(?i)compute[ _]capability[ :=]{1,3}(\d{1,2}\.\d)", text)
    labelled = re.findall(r"(?im)^\W{0,6}(?:gpu|graphics card)[a-z /]{0,20}: *(\S[^\n,;]{1,60})", text)
    spoken = re.findall(
        r"(?ia)\b(?:(?:geforce|quadro|tesla|rtx|gtx|gt|titan)[ -]?){1,3}(?:pro )?"
        r"(?:[a-z]{0,2}\d{1,4}[a-z]{0,2}|xp?|v|rtx)"
        r"(?: ?(?:ti|super|ada))?\b|\b(?:[AHVPB][12]00|A10G?|A[34]0|L40S?|K80)\b",
        text,
    )
    for name in [*labelled[:20], *spoken[:50]]:
        if names.capability_of(name) or parse_capability(name):
            return [gpu_named(name, stated[1] if stated else name)]
    doubtful = next((name for name in [*labelled[:20], *spoken[:50]] if names.matches(name)), None)
    if stated:
        return [gpu_named(doubtful or f"compute capability {stated[1]}", stated[1])]
    return [gpu_named(doubtful)] if doubtful else []


def _driver(pasted: Pasted) -> Driver | None:
    found = [row["driver_version"] for row in _csv_rows(pasted) if "driver_version" in row]
    for pattern in (
        rf"(?:Driver|KMD) Version {{0,60}}: *({_DRIVER})",  # not NVIDIA-SMI's own number, which can differ
        rf"kernel\s+reported\s+version\s+is:\s+({_DRIVER})",
        rf"Kernel Module[^\n]{{0,20}}? +({_DRIVER})",
        rf"(?i){_DRIVER_WORD}[^\n\d]{{0,24}}({_DEVICE_MANAGER}|{_DRIVER}|[3-9]\d\d(?=[\s,)]|$))(?!\d)",
    ):
        found += re.findall(pattern, pasted.text)[:1]
    for text in found:
        with contextlib.suppress(InputError):
            return Driver.parse(text)
    return None


def _max_cuda(pasted: Pasted) -> Numbers | None:
    """Only the driver's ceiling. A bare "CUDA version: 11.2" is the toolkit that someone installed."""
    for pattern in (
        rf"(?:nvidia-smi[\d.]+(?:driver|kmd)version):{_DRIVER}cuda(?:umd)?version:(\d{{1,2}}\.\d)",
        r"cudadriverversion/runtimeversion(\d{1,2}\.\d)",
        r"nvidiadriver'scudaversionis(\d{1,2}\.\d)",
    ):
        if found := re.search(pattern, pasted.flat):
            return numbers(found[1])
    found = re.search(r"CUDA (?:UMD )?Version {4,60}: (\d{1,2}\.\d)", pasted.text)
    return numbers(found[1]) if found else None


def _system(pasted: Pasted, prose: bool) -> System | None:
    text = pasted.text
    told = (
        re.search(r"(?im)^\W{0,6}(?:os|operating system|platform)\b[^:\n]{0,70}:([^\n]{1,80})", text) if prose else None
    )
    for sample in filter(None, [told and told[1], text]):
        # TensorFlow's own advice to Windows users, and the issue form's examples, say nothing of this machine.
        sample = re.sub(r"(?i)non-windows|please use wsl2?|native windows|\(e\.g\.[^)\n]{0,80}\)", "", sample)
        shell = re.search(r"\.so\b|/usr/|/home/|/proc/|Persistence-M\b", sample)
        if re.search(r"(?i)\bwsl ?2?\b|microsoft-standard|built without NUMA support|/mnt/c/", sample):
            return "wsl"
        manager = any(map(is_device_manager_version, re.findall(rf"(?i)driver\D{{0,24}}({_DEVICE_MANAGER})", sample)))
        if manager or re.search(
            r"(?i)\.(dll|pyd)\b|\b[c-f]:\\|TCC/WDDM|Driver-Model|win_amd64|DLL load failed", sample
        ):
            return "windows"
        if re.search(r"\.so\b|/usr/|/home/|/proc/", sample):
            return "linux"
        if re.search(r"(?i)\bwin(dows)? ?(7|8|10|11|server)\b|\bon windows\b|^\s*windows\b", sample):
            return "windows"
        if re.search(r"(?i)\b(linux|ubuntu|debian|centos|fedora|rhel)\b", sample):
            return "linux"
        if re.search(r"(?i)\bmac ?os\b", sample):
            return "macos"
        if shell:
            # Only WSL's nvidia-smi has a version of its own beside a two-part Windows driver.
            return "wsl" if re.search(r"SMI \d+\.\d+\.\d+ +Driver Version: \d+\.\d+ ", sample) else "linux"
    return None
