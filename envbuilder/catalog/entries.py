"""From scans to the rows of builds.json."""

from __future__ import annotations

import itertools
import re
from collections import Counter

from envbuilder.catalog import harvest
from envbuilder.catalog.scans import Scans
from envbuilder.cuda.names import CORE_FILES
from envbuilder.model.documents import Json
from envbuilder.model.errors import InputError
from envbuilder.model.kinds import PLATFORMS
from envbuilder.model.specifiers import bounds_on, declared_by, normalise
from envbuilder.model.versions import numbers, show
from envbuilder.registry.settings import Settings
from envbuilder.system.progress import Progress

# These cuDNN wheels are the only ones that suit both Kepler and TensorFlow 2.12 to 2.14, and no release asks for most.
_ALSO_SCANNED = {"nvidia-cudnn-cu11>=8.5,<8.9"}
# An architecture counts if it has this share of the commonest one's kernels. Less is a vendored library's leftovers.
_SHARE = 0.25


def summarise(binaries: list[Json], place: str) -> Json | None:
    parts = [binary[place] for binary in binaries if binary[place]]
    if not parts:
        return None
    counts = {kind: sum((Counter(part[kind]) for part in parts), Counter[str]()) for kind in ("sass", "ptx")}
    most = max(count for counter in counts.values() for count in counter.values())
    kept = {kind: [a for a, n in counter.items() if n >= most * _SHARE] for kind, counter in counts.items()}
    isa = max((part["isa"] for part in parts), key=numbers) if kept["ptx"] else ""
    return {**{kind: " ".join(sorted(found, key=numbers)) for kind, found in kept.items()}, "isa": isa}


def _is_for_gpu_install(requirement: str) -> bool:
    """Whether a wheel's requirement can apply without any extra but `and-cuda`."""
    targets = itertools.product(PLATFORMS, ((3, minor) for minor in range(3, 30)))
    bounds = declared_by([requirement])
    return any(bounds_on(bounds, platform, python, "and-cuda") for platform, python in targets)


def entry(
    scan: Json, patches: dict[str, list[str]] | None = None, depends: list[str] | None = None
) -> tuple[str, Json]:
    """The table that a scanned package belongs in, and its row. `depends` is the channel's, which may be patched."""
    name, version, file = normalise(scan["name"] or ""), scan["version"] or "", scan["file"]
    is_conda = file.endswith((".conda", ".tar.bz2"))
    requires = depends or scan["requires"]
    if not numbers(version) or not re.match(r"tensorflow|tf-nightly|cudatoolkit|(nvidia-|lib)?(cudnn|cublas)", name):
        raise InputError("not a package of TensorFlow, cuDNN, cuBLAS or the CUDA toolkit", where=file)
    if re.search(r"aarch64|arm64|macosx|osx-", f"{file} {scan['tags']}"):
        raise InputError("the catalogue covers x86-64 Linux and Windows only", where=file)
    row = {
        "package": name.removesuffix("-base"),
        "version": version,
        "source": "conda" if is_conda else "pypi",
        "platform": "win-64" if re.search(r"win[-_](amd)?64", f"{file} {scan['tags']}") else "linux-64",
        "file": file,
        "sha256": scan["sha256"],
        "glibc": scan["glibc"],
    }
    if name.startswith(("tensorflow", "tf-")):
        floor = next((found[1] for spec in requires if (found := re.match(r"cudnn >=([\d.]+)", spec))), None)
        cuda = scan["cuda"] or (is_conda and harvest.conda_cuda(requires)) or None
        return "tensorflow", row | {
            "patches": patches or {version: harvest.pythons_of([file])},
            "code": summarise(scan["binaries"], "fatbin"),
            "embedded": summarise(scan["binaries"], "embedded"),
            "cuda": cuda,
            "cudnn": floor or scan["cudnn"],
            "loads": [name for name in scan["loads"] if not re.match(r"libcuda\.|nvcuda|libnccl", name)],
            "requires": requires if is_conda else [spec for spec in requires if _is_for_gpu_install(spec)],
            "conda_build": "cuda" + (cuda or "").replace(".", "") + "*" if is_conda else "",
        }
    kind = "cudnn" if "cudnn" in name else "cublas"
    core = CORE_FILES["cudnn"] if kind == "cudnn" else CORE_FILES["cublas"]
    suffix = re.search(r"-cu(\d+)$", name)
    cuda = show(numbers(version)[:2]) if kind == "cublas" else suffix[1] if suffix else harvest.conda_cuda(requires)
    code = summarise([binary for binary in scan["binaries"] if re.search(core, binary["path"])], "fatbin")
    if not code:
        raise InputError(f"holds no GPU code of {kind}", where=file)
    return "libraries", row | {"kind": kind, "package": name.replace("libcudnn", "cudnn"), "cuda": cuda, "code": code}


def scan_registries(settings: Settings, progress: Progress, known_scans: Scans) -> Scans:
    """Rows for every covered build that is not among `known`'s, which is left as it is."""
    known: Json = {"tensorflow": known_scans.builds, "libraries": known_scans.libraries}
    found: Json = {"tensorflow": [], "libraries": []}
    have = {row["sha256"] for table in found for row in known[table]}

    def add(listings: list[harvest.Listing]) -> None:
        for listing in listings:
            if listing.artifact.digest not in have:
                table, row = entry(harvest.scanned(listing, settings, progress), listing.patches, listing.depends)
                found[table].append(row)

    progress.step("Scanning TensorFlow's wheels")
    add(harvest.tensorflow_wheels(settings))
    rows = [row for row in (*known["tensorflow"], *found["tensorflow"]) if row["source"] == "pypi"]
    progress.step("Scanning NVIDIA's wheels")
    add(harvest.library_wheels({spec for row in rows for spec in row["requires"]} | _ALSO_SCANNED, settings))
    progress.step("Scanning conda-forge's packages")
    add(harvest.conda_packages(settings))
    return Scans(found["tensorflow"], found["libraries"])
