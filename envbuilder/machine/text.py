"""A machine from pasted text: the output of NVIDIA's tools, a framework's log, or a person's words."""

import re
from collections.abc import Callable, Sequence

from envbuilder.machine import listings, names, statuses
from envbuilder.machine.model import NAMELESS, Gpu, Machine
from envbuilder.model.findings import Finding, finding
from envbuilder.model.kinds import System
from envbuilder.model.versions import (
    DEVICE_MANAGER_VERSION,
    Driver,
    Numbers,
    first_driver_among,
    is_device_manager_version,
    numbers,
    parse_capability,
)
from envbuilder.system.pasted import Pasted

# Reads the GPUs that a framework's log names.
LogReader = Callable[[Pasted], list[Gpu]]

# How people name a GPU: after a label as in a form ("GPU model: ..."), or in the middle of a sentence.
_LABELLED_GPU = r"(?im)^\W{0,6}(?:gpu|graphics card)[a-z /]{0,20}: *(\S[^\n,;]{1,60})"
_GPU_IN_SENTENCE = (
    r"(?ia)\b(?:(?:geforce|quadro|tesla|rtx|gtx|gt|titan)[ -]?){1,3}(?:pro )?"  # a brand
    r"(?:[a-z]{0,2}\d{1,4}[a-z]{0,2}|xp?|v|rtx)(?: ?(?:ti|super|ada))?\b"  # and its model
    r"|\b(?:[AHVPB][12]00|A10G?|A[34]0|L40S?|K80)\b"  # or a data centre's GPU, which needs no brand
)
# Each name is looked up in the table of GPUs, so a long text must not offer too many.
_MOST_LABELLED_GPUS = 20
_MOST_GPUS_IN_SENTENCES = 50

_DRIVER = r"\d{3}\.\d{1,3}(?:\.\d{1,3})?"
_DRIVER_BRANCH = r"[3-9]\d\d(?=[\s,)]|$)"
# "Driver" in the languages that most reports come in.
_DRIVER_WORD = (
    r"(?:drivers?|treiber|pilote|controlador"
    r"|\u9a71\u52a8|\u30c9\u30e9\u30a4\u30d0|\u0434\u0440\u0430\u0439\u0432\u0435\u0440)"
)
# The most trusted first. The one group of each is the version.
_DRIVER_FORMS = (
    rf"(?:Driver|KMD) Version {{0,60}}: *({_DRIVER})",  # not NVIDIA-SMI's own number, which can differ
    rf"kernel\s+reported\s+version\s+is:\s+({_DRIVER})",
    rf"Kernel Module[^\n]{{0,20}}? +({_DRIVER})",
    rf"(?i){_DRIVER_WORD}[^\n\d]{{0,24}}({DEVICE_MANAGER_VERSION}|{_DRIVER}|{_DRIVER_BRANCH})(?!\d)",
)

_CUDA = r"(?P<cuda>\d{1,2}\.\d)"
_SQUASHED_MAX_CUDA_FORMS = (
    rf"nvidia-smi[\d.]+(?:driver|kmd)version:{_DRIVER}cuda(?:umd)?version:{_CUDA}",  # the head of the table
    rf"cudadriverversion/runtimeversion{_CUDA}",  # deviceQuery
    rf"nvidiadriver'scudaversionis{_CUDA}",  # XLA's warning
)
_MAX_CUDA_IN_REPORT = rf"CUDA (?:UMD )?Version {{4,60}}: {_CUDA}"  # nvidia-smi -q, known by its padding
_SQUASHED_MAX_CUDA_AS_NUMBER = r"driveronyoursystemistooold\(foundversion(\d{1,2})0(\d)0\)"  # PyTorch's 12020 is 12.2

_LABELLED_SYSTEM = r"(?im)^\W{0,6}(?:os|operating system|platform)\b[^:\n]{0,70}:(?P<system>[^\n]{1,80})"
# TensorFlow's own advice to Windows users, and the issue form's examples, say nothing of this machine.
_ABOUT_OTHER_SYSTEMS = r"(?i)non-windows|please use wsl2?|native windows|\(e\.g\.[^)\n]{0,80}\)"
# Nor do a requirement's marker, and uv's list of the wheels that there are.
_ABOUT_OTHER_SYSTEMS += r"|platform(?:_system)? ?[!=]= ?.\w+|following\s+platforms:[^\n]*"
_SIGNS_OF_WSL = r"(?i)\bwsl ?2?\b|microsoft-standard|/mnt/c/"
# The most telling first: what programs printed counts for more than a system's name in a sentence.
_SIGNS_OF_SYSTEMS: tuple[tuple[System, str], ...] = (
    ("windows", r"(?i)\.(dll|pyd)\b|\b[c-f]:\\|TCC/WDDM|Driver-Model|win_amd64|win-64|DLL load failed"),
    ("macos", r"\.dylib\b|-macosx_|osx-(arm)?64|/opt/homebrew/|(?<![:c])/Users/"),
    ("linux", r"\.so\b|/usr/|/home/|/proc/|/lib/python3|-manylinux|linux-64"),
    ("windows", r"(?i)\bwin(dows)? ?(7|8|10|11|server)\b|\bon windows\b|^\s*windows\b"),
    ("linux", r"(?i)\b(linux|ubuntu|debian|centos|fedora|rhel)\b"),
    ("macos", r"(?i)\bmac ?os\b"),
)
_COLUMN_OF_LINUX_TABLE = r"Persistence-M\b"
# Only WSL's nvidia-smi has a version of its own beside a two-part Windows driver.
_HEAD_OF_WSL_TABLE = r"SMI \d+\.\d+\.\d+ +Driver Version: \d+\.\d+ "

# What nvidia-smi says when it fails, squashed, and the code, message and fix of the finding for it.
_SMI_FAILURES = {
    "driver/libraryversionmismatch": ("driver-library-mismatch", statuses.VERSIONS_DIFFER, statuses.RELOAD_MODULE),
    "couldn'tcommunicatewiththenvidiadriver": (
        "driver-not-loaded",
        "the NVIDIA driver is not running",
        statuses.LOAD_MODULE,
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


def read_machine(pasted: Pasted, log_readers: Sequence[LogReader] = (), prose: bool = True) -> Machine:
    """Return the machine that a text is about. What the text does not settle stays None.

    `prose` says whether a person may have written part of it; pass False for what a program has just printed.
    """
    gpus = _listed_gpus(pasted, log_readers)
    if prose:
        gpus = _completed_by_prose(gpus, pasted)
    return Machine(
        os=_system(pasted, prose),
        gpus=tuple(gpus),
        driver=_driver(pasted),
        max_cuda=_max_cuda(pasted),
        findings=(*_smi_failures(pasted), *names.warn_of_unidentified(gpus)),
    )


def _listed_gpus(pasted: Pasted, log_readers: Sequence[LogReader]) -> list[Gpu]:
    """Return the GPUs of the best listing in the text. A lesser one may still identify those whose names were cut."""
    readers = (
        listings.gpus_in_csv,
        listings.gpus_in_table,
        listings.gpus_in_report,
        listings.gpus_in_device_query,
        *log_readers,
        listings.gpus_in_list,
    )
    gpus: list[Gpu] = []
    for reader in readers:
        found = reader(pasted)
        if not gpus:
            gpus = found
        elif len(found) == len(gpus) and _are_identified(found) and not _are_identified(gpus):
            gpus = [
                identified._replace(memory_mib=earlier.memory_mib or identified.memory_mib, used_mib=earlier.used_mib)
                for identified, earlier in zip(found, gpus, strict=True)
            ]
    return gpus


def _are_identified(gpus: list[Gpu]) -> bool:
    return all(gpu.capability is not None for gpu in gpus)


def _completed_by_prose(listed: list[Gpu], pasted: Pasted) -> list[Gpu]:
    """Add the writer's word on the GPU, where no listing has one, or the only one listed is not identified."""
    if len(listed) > 1 or (listed and _are_identified(listed)):
        return listed
    mentioned = _mentioned_gpu(pasted)
    if not mentioned:
        return listed
    if not listed:
        return [mentioned]
    (gpu,) = listed
    start_of_name = gpu.name.lower().removeprefix("nvidia ").removeprefix("geforce ").rstrip(". ")
    if start_of_name in mentioned.name.lower():
        return [gpu._replace(capability=mentioned.capability)]
    return listed


def _mentioned_gpu(pasted: Pasted) -> Gpu | None:
    """Return the first GPU that the writer names. A post that names two is usually comparing machines."""
    stated = re.search(r"(?i)compute[ _]capability[ :=]{1,3}(?P<capability>\d{1,2}\.\d)", pasted.text)
    capability = stated["capability"] if stated else None
    mentions = re.findall(_LABELLED_GPU, pasted.text)[:_MOST_LABELLED_GPUS]
    mentions += re.findall(_GPU_IN_SENTENCE, pasted.text)[:_MOST_GPUS_IN_SENTENCES]
    for name in mentions:
        if names.capability_of(name) or parse_capability(name):
            return names.gpu_named(name, capability or name)  # "GPU: 8.6" gives a capability in place of a name
    for name in mentions:
        if names.matches(name):  # it fits several capabilities
            return names.gpu_named(name, capability)
    if capability:
        return names.gpu_named(f"{NAMELESS} {capability}", capability)
    return None


def _driver(pasted: Pasted) -> Driver | None:
    versions = listings.drivers_in_csv(pasted)
    for form in _DRIVER_FORMS:
        if found := re.search(form, pasted.text):
            versions += found.groups()
    return first_driver_among(versions)


def _max_cuda(pasted: Pasted) -> Numbers | None:
    """Return the newest CUDA that the driver runs. A bare "CUDA version: 11.2" is only someone's toolkit."""
    for form in _SQUASHED_MAX_CUDA_FORMS:
        if found := re.search(form, pasted.flat):
            return numbers(found["cuda"])
    if found := re.search(_SQUASHED_MAX_CUDA_AS_NUMBER, pasted.flat):
        return int(found[1]), int(found[2])
    found = re.search(_MAX_CUDA_IN_REPORT, pasted.text)
    return numbers(found["cuda"]) if found else None


def _system(pasted: Pasted, prose: bool) -> System | None:
    """Return the system that the writer states after a label, or else the one that the whole text shows."""
    labelled = re.search(_LABELLED_SYSTEM, pasted.text) if prose else None
    stated = _system_shown_by(labelled["system"]) if labelled else None
    return stated or _system_shown_by(pasted.text)


def _system_shown_by(text: str) -> System | None:
    text = re.sub(_ABOUT_OTHER_SYSTEMS, "", text)
    if re.search(_SIGNS_OF_WSL, text):  # first, since WSL shows the signs of Linux and of Windows too
        return "wsl"
    versions = re.findall(rf"(?i)driver\D{{0,24}}({DEVICE_MANAGER_VERSION})", text)
    if any(is_device_manager_version(version) for version in versions):
        return "windows"
    for system, signs in _SIGNS_OF_SYSTEMS:
        if re.search(signs, text):
            return system
    if re.search(_COLUMN_OF_LINUX_TABLE, text):
        return "wsl" if re.search(_HEAD_OF_WSL_TABLE, text) else "linux"
    return None


def _smi_failures(pasted: Pasted) -> list[Finding]:
    findings = []
    for phrase, (code, message, fix) in _SMI_FAILURES.items():
        start = pasted.flat.find(phrase)
        if start >= 0:
            findings.append(finding(code, "error", message, fix, pasted.quote(start, start + len(phrase))))
    return findings
