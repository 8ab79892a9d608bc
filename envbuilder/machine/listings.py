"""The GPUs in what NVIDIA's tools print: nvidia-smi in its several forms, and deviceQuery."""

import csv
import re

from envbuilder.machine.model import DRIVER_MODELS, MOST_GPUS, Gpu
from envbuilder.machine.names import gpu_named
from envbuilder.model.versions import numbers
from envbuilder.system.pasted import Pasted

# In characters. Only so much is looked at, so that a line of any length is read quickly.
_LONGEST_TABLE_LINE = 400
_LONGEST_CSV_LINE = 2000
_LONGEST_DEVICE_NAME = 100

# A GPU's first line in the table, up to the start of its bus id. Its mode is persistence, or Windows's driver model.
_TABLE_ROW = (
    r"\| {0,4}(?P<index>\d{1,2}) {1,8}(?P<name>\S[^|]{1,60}?) {1,40}"
    r"(?P<mode>On|Off|WDDM|TCC|MCDM|N/A)\*? {0,8}\| {0,8}[\dA-Fa-f]{4,8}:"
)
_TABLE_MEMORY = r"(?P<used>\d{1,7}) ?Mi?B */ *(?P<total>\d{1,7}) ?Mi?B"
_LINES_TO_MEMORY = 2  # it is at most so far below a GPU's first line

_CSV_DELIMITERS = ",;\t|"
# A header that a spreadsheet has rewritten is known by one of these besides the name.
_CSV_FIELDS = {"index", "uuid", "driver_version", "compute_cap", "timestamp", "pci.bus_id", "pstate", "count"}
_CSV_FIELDS |= {"memory.total", "memory.used", "memory.free", "utilization.gpu", "temperature.gpu", "power.draw"}

# One GPU's cells, by nvidia-smi's names for the fields.
CsvRow = dict[str, str]


def gpus_in_table(pasted: Pasted) -> list[Gpu]:
    """Return the GPUs in the table of plain `nvidia-smi`. Of a table that is repeated, the last counts."""
    by_index: dict[str, Gpu] = {}
    for next_line, line in enumerate(pasted.lines, start=1):
        if row := re.search(_TABLE_ROW, line[:_LONGEST_TABLE_LINE]):
            by_index[row["index"]] = _gpu_of_table(row, pasted.lines[next_line : next_line + _LINES_TO_MEMORY])
    return list(by_index.values())


def _gpu_of_table(row: re.Match[str], lines_below: list[str]) -> Gpu:
    memory = re.search(_TABLE_MEMORY, " ".join(line[:_LONGEST_TABLE_LINE] for line in lines_below))
    gpu = gpu_named(row["name"], memory_mib=int(memory["total"]) if memory else None)
    return gpu._replace(
        used_mib=int(memory["used"]) if memory else None,
        driver_model=next((model for model in DRIVER_MODELS if model == row["mode"]), None),
    )


def gpus_in_report(pasted: Pasted) -> list[Gpu]:
    """Return the GPUs in the long report of `nvidia-smi -q`."""
    gpus = []
    for section in _sections(pasted, heading=r"Product Name {0,60}: "):
        name, _, _ = section.partition("\n")
        memory = re.search(r"FB Memory Usage\s+Total +: (?P<total>\d{1,7}) MiB", section)
        gpus.append(gpu_named(name, memory_mib=int(memory["total"]) if memory else None))
    return gpus


def gpus_in_list(pasted: Pasted) -> list[Gpu]:
    """Return the GPUs in the list of `nvidia-smi -L`."""
    rows = re.findall(r"GPU (\d{1,2}): (.{2,80}?) \(UUID: (GPU-[\w-]+)", pasted.text)
    by_index = {index: gpu_named(name)._replace(uuid=uuid) for index, name, uuid in rows}
    return list(by_index.values())


def gpus_in_device_query(pasted: Pasted) -> list[Gpu]:
    """Return the GPUs in the output of deviceQuery, one of the CUDA toolkit's samples."""
    gpus = []
    for section in _sections(pasted, heading=r'Device \d{1,2}: "'):
        name, _, _ = section[:_LONGEST_DEVICE_NAME].partition('"')
        stated = re.search(r"version number: +(?P<capability>\d{1,2}\.\d)", section)
        memory = re.search(r"global memory: +(?P<total>\d{1,7}) MBytes", section)
        gpus.append(gpu_named(name, stated["capability"] if stated else None, int(memory["total"]) if memory else None))
    return gpus


def _sections(pasted: Pasted, heading: str) -> list[str]:
    """Return the text after each match of `heading`, up to the next."""
    _, *sections = re.split(heading, pasted.text)
    return sections[:MOST_GPUS]


def gpus_in_csv(pasted: Pasted) -> list[Gpu]:
    """Return the GPUs in the output of `nvidia-smi --query-gpu=... --format=csv`."""
    gpus = []
    for row in _csv_rows(pasted):
        if "name" in row:
            memory = numbers(row.get("memory.total", ""))
            gpu = gpu_named(row["name"], row.get("compute_cap"), memory[0] if memory else None)
            gpus.append(gpu._replace(uuid=row.get("uuid")))
    return gpus


def drivers_in_csv(pasted: Pasted) -> list[str]:
    """Return the cells of the CSV's column for the driver's version, if it has one."""
    return [row["driver_version"] for row in _csv_rows(pasted) if "driver_version" in row]


def _csv_rows(pasted: Pasted) -> list[CsvRow]:
    """Return the rows of every CSV table in the text. A table ends at a line with another number of cells."""
    rows = []
    fields: list[str] = []
    delimiter = ","
    for line in pasted.lines:
        line = line[:_LONGEST_CSV_LINE]
        if header := _csv_header(line):
            fields, delimiter = header
        elif fields and (cells := _cells(line, delimiter)):
            if len(cells) == len(fields):
                rows.append({field: _as_nvidia_wrote(field, cell) for field, cell in zip(fields, cells, strict=True)})
            else:
                fields = []
    return rows[:MOST_GPUS]


def _csv_header(line: str) -> tuple[list[str], str] | None:
    """Return the fields and the delimiter, if this line is a header as nvidia-smi or a spreadsheet writes it.

    Where the header was switched off, the command that was pasted above the table names the fields.
    """
    if command := re.search(r"--query-gpu=(?P<fields>[\w.,]+).*noheader", line):
        return [field.removeprefix("gpu_") for field in command["fields"].split(",")], ","
    if "name" not in line.lower():
        return None
    for delimiter in _CSV_DELIMITERS:
        titles = [_without_unit(cell) for cell in _cells(line, delimiter)]
        fields = [title.lower().replace(" ", "_").removeprefix("gpu_") for title in titles]
        is_as_nvidia_wrote = delimiter == "," and all(re.fullmatch(r"[a-z_.]+", title) for title in titles)
        has_known_field = any(field in _CSV_FIELDS for field in fields)
        if "name" in fields and len(fields) > 1 and (is_as_nvidia_wrote or has_known_field):
            return fields, delimiter
    return None


def _without_unit(title: str) -> str:
    """Return "memory.total" for "memory.total [MiB]"."""
    field, _, _ = title.partition(" [")
    return field


def _cells(line: str, delimiter: str) -> list[str]:
    """Split one row, and drop the empty cells that a spreadsheet pads it with."""
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader, [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _as_nvidia_wrote(field: str, cell: str) -> str:
    """Undo what a spreadsheet does to numbers: a decimal comma, and 8 for 8.0."""
    if field in ("driver_version", "compute_cap"):
        cell = cell.replace(",", ".")
    if field == "compute_cap" and cell.isdecimal():
        return f"{cell}.0"
    return cell
