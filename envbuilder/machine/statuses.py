"""The numbers with which the driver refuses, and what to do about each. A test compares them with NVIDIA's headers."""

from enum import IntEnum

from envbuilder.model.findings import Finding, Severity, finding


class Nvml(IntEnum):
    """NVML_ERROR_* in nvml.h."""

    NO_PERMISSION = 4
    INSUFFICIENT_POWER = 8
    DRIVER_NOT_LOADED = 9
    GPU_IS_LOST = 15
    OPERATING_SYSTEM = 17
    LIB_RM_VERSION_MISMATCH = 18


class Cuda(IntEnum):
    """CUDA_ERROR_* in cuda.h."""

    OUT_OF_MEMORY = 2
    STUB_LIBRARY = 34
    DEVICE_UNAVAILABLE = 46
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    DEVICE_NOT_LICENSED = 102
    OPERATING_SYSTEM = 304
    SYSTEM_NOT_READY = 802
    SYSTEM_DRIVER_MISMATCH = 803
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804
    MPS_CONNECTION_FAILED = 805
    MPS_RPC_FAILURE = 806
    MPS_SERVER_NOT_READY = 807
    MPS_MAX_CLIENTS_REACHED = 808


SUCCESS = 0  # in both libraries
DENIED = (Nvml.NO_PERMISSION, Nvml.OPERATING_SYSTEM)

# A message and the fixes that several findings share.
VERSIONS_DIFFER = "the NVIDIA kernel module and the driver's libraries are of different versions"
RELOAD_MODULE = "reboot, so that the kernel loads the module that belongs to the installed libraries"
LOAD_MODULE = "run `sudo modprobe nvidia` (Secure Boot refuses unsigned modules), or reinstall the driver and reboot"
RESET_GPU = (
    "reboot; if it comes back, look for Xid errors in `dmesg` (Event Viewer on Windows) and check power and cooling"
)

_MPS = "the Multi-Process Service takes no client", "restart nvidia-cuda-mps-control, or unset CUDA_MPS_PIPE_DIRECTORY"
# For an error from cuInit: what it means, and the fix.
_CUDA_CURES: dict[int, tuple[str, str]] = {
    Cuda.OUT_OF_MEMORY: (
        "it cannot reserve its address space",
        "lift any limit on virtual memory (`ulimit -v unlimited`; on a cluster, the job's), and check free memory",
    ),
    Cuda.DEVICE_UNAVAILABLE: (
        "the GPU's compute mode keeps this process out",
        "end the process that holds it, or allow several with `sudo nvidia-smi -c DEFAULT`",
    ),
    Cuda.DEVICE_NOT_LICENSED: ("the virtual GPU has no licence", "check nvidia-gridd and its licence server"),
    Cuda.OPERATING_SYSTEM: (
        "the system refused one of its calls",
        "run it outside the sandbox or seccomp profile, and check that /dev/nvidia* and /proc can be opened",
    ),
    Cuda.SYSTEM_NOT_READY: (
        "a service that the driver needs is not running",
        "on NVSwitch systems, install nvidia-fabricmanager of exactly the driver's version, and start it",
    ),
    **{status: _MPS for status in Cuda if status.name.startswith("MPS_")},
}


def cuda_start_failure(error: int | None, evidence: str) -> Finding:
    """Return the finding for an error from cuInit, with its meaning and its own fix where those are known."""
    message = f"CUDA fails to start with error {error}"
    fix = "after a suspend, run `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`; otherwise reboot"
    if error in _CUDA_CURES:
        meaning, fix = _CUDA_CURES[error]
        message += f": {meaning}"
    return finding("driver-start-failed", "error", message, fix, evidence)


def unreachable_gpu(index: int, error: int, severity: Severity) -> Finding:
    """Return the finding for one GPU that NVML counts and cannot start."""
    fix = "switch off, and attach the GPU's power cables" if error == Nvml.INSUFFICIENT_POWER else RESET_GPU
    return finding("driver-start-failed", severity, f"NVML cannot start GPU {index}: error {error}", fix)


def access_denied(evidence: str) -> Finding:
    """Return the finding for a sound driver that keeps its GPUs from this process."""
    fix = (
        "on a cluster, ask for one (srun --gres=gpu:1), or describe it with --gpu and --driver\n"
        "elsewhere, check that /dev/nvidia* can be opened (often by the group `video`), and `dmesg` for NVRM lines"
    )
    return finding("gpu-access-denied", "error", "the NVIDIA driver runs, and gives this process no GPU", fix, evidence)
