"""How TensorFlow words its logs and how people write about it, beyond the messages in data/signatures.toml.

Patterns without spaces or capitals are for squashed text.
"""

import contextlib
import re
from collections.abc import Sequence

from envbuilder.cuda.logs import BEFORE_VERSION, CUDNN_NUMBER, LIBRARY_FILE
from envbuilder.frameworks.case import Case
from envbuilder.frameworks.tensorflow import names, releases
from envbuilder.frameworks.tensorflow.catalog import TENSORFLOW_DATA
from envbuilder.model.codes import Cause
from envbuilder.model.specifiers import normalise
from envbuilder.model.stack import ListedPackage, PartialStack

SIGNATURES_FILE = TENSORFLOW_DATA / "signatures.toml"
# The signatures that the diagnosis treats apart.
JIT_NOTICE = "log-jit-notice"
NO_GPU_LISTED = "log-cpu-only-devices"

MEMORY_LIMIT_FIX = """\
take memory only as needed, as `envbuilder run` does: set TF_FORCE_GPU_ALLOW_GROWTH=true
or set a hard limit, before anything else uses the GPU. TensorFlow 2:
    gpu = tf.config.list_physical_devices("GPU")[0]
    tf.config.set_logical_device_configuration(gpu, [tf.config.LogicalDeviceConfiguration(memory_limit=2048)])
TensorFlow 1:
    options = tf.GPUOptions(per_process_gpu_memory_fraction=0.7, allow_growth=True)
    session = tf.Session(config=tf.ConfigProto(gpu_options=options))"""

GPU_IN_USE_PHRASES = (
    "Created device /job",
    "Created TensorFlow device",
    "Adding visible gpu devices: 0",
    "Loaded cuDNN version",
    "device_type='GPU'",
)
# Keras's progress bar, a printed tensor, or XLA's note.
WORK_DONE = r"/step-?(loss|accuracy|acc)|s/step|tf\.tensor\(|compiledclusterusingxla"
# Its own log's errors start with E or F, after a time stamp or with the date, and name a source file.
ERROR_LINE_START = r"(?:[\d: .-]{20,30})?[EF](?:\d{4})? .{0,120}\.cc:\d+\]"
# Either group is the MiB that it found free on a GPU.
FREE_MEMORY = r"device:gpu:\d+with(\d{1,6})mbmemory|freememory:(\d{1,4})\.\d+mib"

_NOT_LOADED_WORDINGS = (
    "couldnotloaddynamiclibrary",
    "couldnotloadlibrary",
    "couldnotlocate",
    r"couldnotfind(?:thedll\(s\))?",
    "couldn'topencudalibrary",
    "couldnotdlopenlibrary",
    r"unabletoloadanyof\{",
    "dlerror:",
    "error:",
)
# The group of these two is the file's name.
LIBRARY_NOT_LOADED = rf"(?:{'|'.join(_NOT_LOADED_WORDINGS)})'?({LIBRARY_FILE})"
LIBRARY_OPENED = rf"successfullyopened(?:dynamic|cuda)library({LIBRARY_FILE})"
CUDNN_LOADED = (rf"loadedcudnnversion{CUDNN_NUMBER}", rf"loadedruntimecudnnlibrary:{CUDNN_NUMBER}")

# When a long log is cut down, the text around these is kept: they carry facts, missing libraries and signs of success.
ANCHORS = (
    "computecapability",
    "loadedcudnnversion",
    "successfullyopened",
    "couldnotloaddynamic",
    "couldnotloadlibrary",
    "couldnotlocate",
    "couldnotfind",
    "createddevice",
)

# Advice and deprecation notes give a release that is not the installed one.
MISLEADING_VERSIONS = (r"TensorFlow >= ?[\d.]+", r"removed in TensorFlow [\d.]+")
# The names of the packages that count in a pasted list, with either a hyphen or an underscore.
LISTED_PACKAGES = "|".join((names.ANY_PACKAGE, *names.JUDGED_DEPENDENCIES)).replace("-", "[-_]")

_NAME = rf"\b(?:{names.PACKAGE}|tf)"
_RELEASE = r"[012]\.\d{1,2}(?:\.\d{1,2})?(?:[-._]?(?:rc|dev|post|a|b)\d{1,8})?"
_VERSION_MENTIONS = (
    # "TensorFlow version: 2.4", "tf.__version__ 2.4", or the same in Chinese.
    rf"{_NAME}[ ._]{{0,3}}(?:version|\u7248\u672c)_{{0,2}}{BEFORE_VERSION}(?:tf ?)?({_RELEASE})",
    # "tensorflow==2.4", but not the manual's "TensorFlow 2.10 was the last" or "2.11 and later".
    rf"{_NAME}(?:\[{names.CUDA_EXTRA}\])?{BEFORE_VERSION}({_RELEASE})(?!\.?\d| was the last| and later|\+)",
)
_VARIANT_MENTION = rf"(?ia){_NAME}[-_ ](gpu|cpu)\b{BEFORE_VERSION}({_RELEASE})"

_WEIGHT_OF_CLEARED_DRIVER = 35
# No release has dropped a GPU from here on, so a missing kernel means that the GPU is too new.
_OLDEST_GPU_NEVER_DROPPED = (7, 5)


def version_in_text(text: str) -> str:
    """Return the release of TensorFlow that a text names; empty if it names none."""
    from packaging.version import InvalidVersion, Version

    for pattern in _VERSION_MENTIONS:
        for found in re.finditer(pattern, text, re.IGNORECASE | re.ASCII):
            with contextlib.suppress(InvalidVersion):
                return str(Version(found[1]))
    return ""


def packages_in_prose(text: str, listed: Sequence[ListedPackage]) -> list[ListedPackage]:
    """Return the GPU or CPU packages that a person's words name and `listed` lacks.

    "tf 1.12.0 and tf-gpu 1.12.0" names two packages.
    """
    known = {normalise(package.name) for package in listed}
    found = []
    for variant, version in re.findall(_VARIANT_MENTION, text):
        name = names.GPU_PACKAGE if variant.lower() == "gpu" else names.CPU_PACKAGE
        if name in known:
            continue
        known.add(name)
        found.append(ListedPackage(None, name, version))
        if re.search(rf"""(?ia){_NAME}[ ="']{{1,3}}{re.escape(version)}""", text):
            found.append(ListedPackage(None, names.PACKAGE, version))
    return found


def has_telling_package_name(stack: PartialStack) -> bool:
    """Return whether a package's name counts outside a list of packages.

    A bare "tensorflow 1.15" in a sentence need not mean the CPU package of that name.
    """
    return stack.package != names.PACKAGE


def weight_in_case(code: str, case: Case) -> int | None:
    """Return another weight for a signature where the known facts speak against its guess; otherwise None."""
    if code == "log-driver-suspected" and case.cuda and case.driver_cuda and case.driver_cuda >= case.cuda:
        return _WEIGHT_OF_CLEARED_DRIVER
    return None


def cause_in_case(code: str, case: Case) -> Cause | None:
    """Return another cause for a signature where the known facts speak against its guess; otherwise None."""
    if code == "log-no-kernel" and case.gpus and min(case.gpus) >= _OLDEST_GPU_NEVER_DROPPED:
        return "gpu-too-new"
    release = case.stack.only(names.FRAMEWORK).release
    if code == "log-dll-load" and release and release < releases.FIRST_OPENING_CUDA_LATE:
        return "missing-library"  # these import CUDA's DLLs directly
    return None
