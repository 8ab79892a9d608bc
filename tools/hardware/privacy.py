"""Take the personal details out of a record, and leave its readings fit to be replayed."""

import copy
import json
import re
from pathlib import Path
from typing import Any

from envbuilder.diagnosis.privacy import anonymise
from envbuilder.model.documents import Json

_ID_DIGITS = 32
_SHORTEST_STAND_IN = 8  # digits that tell the stand-ins apart
# A UUID as NVML writes it, or the start of one as CUDA_VISIBLE_DEVICES may have it.
_ID = r"\b((?:GPU|MIG)-[\da-f]+(?:-[\da-f]+)*\b)"
_SERIAL = r"(S/N|Serial Number)\s*: ?\w+"
_ADDRESS = r"[A-Za-z][A-Za-z\d+.-]*://[^\s'\"<>)]+"
_POSIX_PATH = r"(?<![\w./])/(?:[\w.+@~-]+/)+"
_WINDOWS_PATH = r"\b[A-Za-z]:\\+(?:[^\\\n:'\"]+\\+)+"
_SYSTEM_FOLDER = r"(?i)/(usr|lib|lib64|proc|dev|sys|etc)/|[a-z]:\\+(windows|program files)\\"
# Detection and its checks tell a stray libcuda by these folders.
_TELLING_FOLDERS = ("stubs", "compat")
# These hold only our own words. A user who is called "default" must not change a compute mode.
_KEYS_OF_FIXED_WORDS = {"status", "kind", "code", "cause", "severity", "compute_mode", "platform", "os", "arch"}


def without_personal_details(results: Json) -> Json:
    """Return the results without names of users, hosts, processes and folders, GPU ids, serials and addresses."""
    results = copy.deepcopy(results)
    detection = results["detection"]
    _drop_processes(detection)
    cuda_gpus = detection["readings"]["cuda"].get("gpus", [])
    ids = _Ids(json.dumps(results), [gpu["uuid"] for gpu in cuda_gpus if gpu.get("uuid")])
    cleaned: Json = _cleaned(results, ids)
    return cleaned


def _drop_processes(detection: Json) -> None:
    readings = detection["readings"]
    for gpu in readings["nvml"].get("gpus", []):
        gpu["processes"] = [[0, "PROCESS", mib] for _, _, mib in gpu.get("processes", [])]
    for answer in [*(detection["nvidia_smi"] or {}).values(), readings.get("smi")]:
        if answer:  # nvidia-smi's table ends with them
            answer["output"], _, _ = answer["output"].partition("| Processes:")


class _Ids:
    """Gives each UUID a number, which is the same in every form that the UUID is written in."""

    def __init__(self, text: str, bare_ids: list[str]) -> None:
        written = [_digits_of(found) for found in re.findall(_ID, text.replace("\\n", " "))]
        self.bare = bare_ids  # libcuda's, which are digits alone
        # The whole ones come first, so that the start of one gets that one's number.
        self._known = sorted(dict.fromkeys(written + bare_ids), key=len, reverse=True)

    def digits_for(self, digits: str) -> str:
        number = next(place for place, known in enumerate(self._known, start=1) if known.startswith(digits))
        whole = f"{number:0{_SHORTEST_STAND_IN}x}".ljust(_ID_DIGITS, "0")
        return whole[: max(len(digits), _SHORTEST_STAND_IN)]

    def stand_in_for(self, written: str) -> str:
        kind, _, _ = written.partition("-")
        digits = self.digits_for(_digits_of(written))
        groups = [digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]]
        return "-".join([kind, *filter(None, groups)])


def _digits_of(written: str) -> str:
    return "".join(written.split("-")[1:])


def _cleaned(value: Any, ids: _Ids) -> Any:
    if isinstance(value, dict):
        return {key: item if key in _KEYS_OF_FIXED_WORDS else _cleaned(item, ids) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, ids) for item in value]
    if not isinstance(value, str):
        return value
    if value in ids.bare:
        return ids.digits_for(value)
    # The ids are kept from `anonymise`, which would make them all alike. They are at the odd places.
    pieces = re.split(_ID, value)
    return "".join(ids.stand_in_for(piece) if place % 2 else _cleaned_text(piece) for place, piece in enumerate(pieces))


def _cleaned_text(text: str) -> str:
    text = re.sub(_ADDRESS, "ADDRESS", text)
    text = re.sub(_SERIAL, r"\1: SERIAL", text)
    home = Path.home()
    if home.name:  # it may have spaces, at which the patterns below would stop
        text = re.sub(rf"{re.escape(str(home))}\b", "/HOME", text)
    text = anonymise(text)
    return re.sub(f"{_POSIX_PATH}|{_WINDOWS_PATH}", lambda found: _public_folder(found.group()), text)


def _public_folder(folder: str) -> str:
    """Return a folder of the system as it is, and a stand-in for any other."""
    if re.match(_SYSTEM_FOLDER, folder):
        return folder
    *_, last = filter(None, re.split(r"[\\/]", folder))
    return f"/FOLDER/{last}/" if last in _TELLING_FOLDERS else "/FOLDER/"
