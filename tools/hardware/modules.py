"""The modules that are offered to the driver, and what envbuilder's rules predict of each."""

import io
from pathlib import Path
from typing import Literal, NamedTuple

from envbuilder.catalog import fatbin
from envbuilder.catalog.model import GpuCode
from envbuilder.catalog.objects import BinaryReader
from envbuilder.cuda.gpu_code import capability_of_architecture, support
from envbuilder.machine import drivers
from envbuilder.model.versions import Numbers, numbers, show
from tools.hardware import kernel

BINARIES = Path(__file__).with_name("binaries")

Kind = Literal["SASS", "PTX targets", "PTX versions", "fat binaries"]
KINDS: tuple[Kind, ...] = ("SASS", "PTX targets", "PTX versions", "fat binaries")


class Module(NamedTuple):
    name: str
    kind: Kind
    code: GpuCode
    image: bytes


def should_load(code: GpuCode, capability: Numbers, cuda: Numbers) -> bool:
    """Return whether, by our rules, a driver of this CUDA version loads `code` on this GPU."""
    how = support(code, capability)
    return how == "native" or (how == "jit" and code.isa <= drivers.isa_of(cuda))


def modules_for(capability: Numbers, cuda: Numbers) -> list[Module]:
    """Return the modules whose fate on this GPU and driver depends on our rules alone."""
    by_target = [_ptx_module("PTX targets", target, isa) for target, isa in kernel.TARGETS.items()]
    return [*_binaries_readable_by(cuda), *by_target, *_versions_around_limit(capability, cuda)]


def _ptx_module(kind: Kind, target: str, isa: Numbers) -> Module:
    return Module(f"sm_{target} in PTX {show(isa)}", kind, GpuCode(ptx=(target,), isa=isa), kernel.ptx(target, isa))


def _versions_around_limit(capability: Numbers, cuda: Numbers) -> list[Module]:
    """Return PTX that suits the GPU, in the two newest versions that the driver should read and the next two."""
    limit = drivers.isa_of(cuda)
    known = sorted({release.isa for release in drivers.cuda_releases(None)})
    major, minor = known[-1]
    known += [(major, minor + 1), (major + 1, 0)]
    within = [isa for isa in known if isa <= limit]
    beyond = [isa for isa in known if isa > limit]

    modules = []
    for isa in within[-2:] + beyond[:2]:
        targets = [
            target
            for target, first_isa in kernel.TARGETS.items()
            if target.isdecimal() and first_isa <= min(isa, limit) and capability_of_architecture(target) <= capability
        ]
        if targets:
            modules.append(_ptx_module("PTX versions", targets[-1], isa))
    return modules


def _binaries_readable_by(cuda: Numbers) -> list[Module]:
    """Return the committed binaries, but for those in a format that is newer than the driver."""
    modules = []
    for path in sorted(BINARIES.glob("*.cuda-*")):
        name, _, needed = path.stem.partition(".cuda-")
        if numbers(needed) > cuda:
            continue
        image = path.read_bytes()
        if path.suffix == ".cubin":
            modules.append(Module(f"{name} cubin", "SASS", GpuCode(sass=(name.removeprefix("sm_"),)), image))
        else:
            modules.append(Module(name, "fat binaries", _scanned(image), image))
    return modules


def _scanned(image: bytes) -> GpuCode:
    """Return what the catalogue's scanner finds in a fat binary, so that it is put to the test too."""
    kernels = fatbin.Kernels()
    fatbin.count_kernels(BinaryReader(io.BytesIO(image)), 0, len(image), kernels)
    return kernels.all_code()
