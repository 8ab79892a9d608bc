"""Read the machines in a file: `detect --json`, Kubernetes' nodes, or pasted text."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from envbuilder.machine import names
from envbuilder.machine.described import TARGET_KEYS, from_table, refuse_unknown_keys
from envbuilder.machine.kubernetes import LABELS_QUERY, read_label_lines, read_nodes
from envbuilder.machine.model import MACHINE_FORMAT, Machine
from envbuilder.machine.target_names import slug
from envbuilder.machine.text import LogReader, read_machine
from envbuilder.model.codes import CODES
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError, NewerFormatError, TooLargeError
from envbuilder.model.findings import SEVERITIES, Finding
from envbuilder.system.pasted import Pasted
from envbuilder.system.textio import locate, name_of, parse_json, read_text

# The short Kubernetes query prints each node's labels as a JSON object on one line. A whole node has "metadata".
_LABELS_ON_ONE_LINE = r'\s*\{(?![^\n]*"metadata")[^\n]*"(kubernetes\.io|nvidia\.com)/[^\n]*\}'
_START_OF_JSON = r'\s*(<{7}.*\s*)?\{\s*("|\}|<{7})'  # perhaps with the marker of a merge conflict
_FENCE_OR_COMMENT = r"(?m)^(```\w*|(#|//).*)$"


def read_machine_file(path: Path, log_readers: Sequence[LogReader] = ()) -> dict[str, Machine]:
    """Return the machines in a file, by name; `-` is standard input."""
    try:
        text = read_text(path)
    except TooLargeError as error:
        error.hint = f"for a large Kubernetes cluster, ask only for the labels: {LABELS_QUERY}"
        raise
    return read_machines(text, name_of(path), log_readers)


def read_machines(text: str, where: str, log_readers: Sequence[LogReader] = ()) -> dict[str, Machine]:
    """Return the machines in `detect --json` output, `kubectl get nodes -o json` output, or pasted text, by name."""
    if '"gpus"' in text or '"items"' in text:  # JSON, which may have come out of a chat or a wiki
        text = re.sub(_FENCE_OR_COMMENT, "", text)
    if re.match(_LABELS_ON_ONE_LINE, text):
        return read_label_lines(text, where)
    if re.match(_START_OF_JSON, text):
        return _machines_in_json(text, where)
    machine = read_machine(Pasted(text), log_readers)
    if not (machine.gpus or machine.driver or machine.findings):
        hint = "give the output of nvidia-smi, deviceQuery or `envbuilder detect --json`, or a TensorFlow log"
        raise InputError("no GPU or driver is named in this text", where=where, hint=hint)
    return {slug(machine): machine}


def _machines_in_json(text: str, where: str) -> dict[str, Machine]:
    document = parse_json(text, where)
    if document.get("kind") in ("List", "NodeList", "Node"):
        return read_nodes(document, where)
    entries = document.get("machines")
    if isinstance(entries, dict) and entries and all(isinstance(entry, dict) for entry in entries.values()):
        return {name: _from_json(entry, text, where) for name, entry in entries.items()}
    machine = _from_json(document, text, where)
    return {slug(machine): machine}


def _from_json(document: Json, text: str, where: str) -> Machine:
    document = {key.lower(): value for key, value in document.items()}
    if str(document.get("version", MACHINE_FORMAT)) != str(MACHINE_FORMAT):
        raise NewerFormatError(
            "machine file", document["version"], MACHINE_FORMAT, where=locate(text, where, "version")
        )
    known = (*TARGET_KEYS, "version", "cpu_only", "hidden_gpus", "findings", "files")
    refuse_unknown_keys(document, known, lambda key: locate(text, where, key))
    machine = from_table(document, lambda key: locate(text, where, key))
    findings = [*_stored_findings(document.get("findings")), *names.warn_of_unidentified(machine.gpus)]
    return machine._replace(findings=tuple(dict.fromkeys(findings)))


def _stored_findings(stored: object) -> Iterator[Finding]:
    """Yield the findings that `detect` wrote. One that is damaged, or has a later release's code, is left out."""
    if not isinstance(stored, list):
        return
    for item in stored:
        if isinstance(item, dict) and str(item.get("code")) in CODES and item.get("severity") in SEVERITIES:
            code = item["code"]
            yield Finding(code, CODES[code].cause, item["severity"], str(item.get("message")), str(item.get("fix")))
