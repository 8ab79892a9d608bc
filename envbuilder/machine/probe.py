"""Raw readings of a machine's GPUs and driver. Stands alone and runs on Python 3.6, here or on a remote node.

Each source that calls the driver runs in a child process, because a broken driver hangs or kills its caller.
Children print their reading so far after every step, so that what came before a fault is kept.

Imports are inside the functions, so that no process loads what only another needs.
"""

import os
import sys
import time

TYPE_CHECKING = False  # importing typing would slow every child
if TYPE_CHECKING:
    import ctypes
    from typing import Any, Callable, Dict, List, Optional

    Json = Dict[str, Any]

# In seconds, for all the sources together. Without persistence mode, the driver first starts each GPU in turn.
TIME_LIMIT = 17.0
_SECONDS_PER_FURTHER_CARD = 5.0
_MOST_CARDS_WAITED_FOR = 16
_SECONDS_FOR_LOADER = 1.0  # for asking whether the driver's libraries exist, on top of the time limit
TIME_LIMIT_VARIABLE = "ENVBUILDER_DETECT_TIMEOUT"
MARK = "ENVBUILDER-READING "
SMI_QUERY = "--query-gpu=index,name,uuid,memory.total,driver_version"
# CU_DEVICE_ATTRIBUTE_* in cuda.h.
ATTRIBUTES = {
    "MULTIPROCESSOR_COUNT": 16,
    "KERNEL_EXEC_TIMEOUT": 17,
    "COMPUTE_MODE": 20,
    "COMPUTE_CAPABILITY_MAJOR": 75,
    "COMPUTE_CAPABILITY_MINOR": 76,
    "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED": 102,
}

# Imported, this file is read from its bytecode; as a script, each child would compile it.
_CHILD = "import sys; sys.path.append(sys.argv[1]); import probe; probe.main(*sys.argv[2:])"
_LINUX_NVML = "libnvidia-ml.so.1"
_LINUX_LIBCUDA = "libcuda.so.1"
DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvmap")  # by which a GPU is reached on Linux, WSL2 and Jetson
_LOADER_LACKS = "'{}' from LD_PRELOAD cannot be preloaded (cannot open shared object file)"  # in glibc's words
_WSL_FOLDER = "/usr/lib/wsl/lib"
# Where some systems keep the driver's libraries alone, without telling the loader. The last is Kubernetes' on Google.
DRIVER_FOLDERS = (_WSL_FOLDER, "/usr/lib64/nvidia", "/usr/local/nvidia/lib64")
_LINUX_FOLDERS = [*DRIVER_FOLDERS, "/usr/lib/x86_64-linux-gnu"]
_CONTAINER_MARKERS = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
_DRIVER_MODELS = {0: "WDDM", 1: "TCC", 2: "MCDM"}  # nvmlDriverModel_t
_MIB = 1024 * 1024
_LONGEST_FILE = 65536
_NOT_FOUND = 127  # a shell's status for a program that it cannot start
_NVIDIA = "10de"  # as a PCI vendor
_DISPLAY_CONTROLLER = "0x03"  # as a PCI class

# Windows's own numbers and names.
_LONGEST_PATH = 32768
_PF_AVX_INSTRUCTIONS_AVAILABLE = 39
_NO_ERROR_DIALOGS = 0x8003
_ADAPTERS_KEY = "SYSTEM\\CurrentControlSet\\Control\\Class\\{4d36e968-e325-11ce-bfc1-08002be10318}\\"
_MOST_ADAPTERS = 32


def _emit(reading: "Json") -> None:
    """Print a reading on a line of its own, for `last_reading` to find."""
    import json

    print("\n" + MARK + json.dumps(reading), flush=True)


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as stream:
            return stream.read(_LONGEST_FILE)
    except OSError:
        return ""


def _list(path: str) -> "List[str]":
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


def _windows_folders() -> "List[str]":
    """Return the folders in which Windows keeps the driver's files."""
    programs = os.environ.get("PROGRAMW6432") or os.environ.get("PROGRAMFILES", "C:\\Program Files")
    system = os.path.join(os.environ.get("WINDIR", "C:\\Windows"), "System32")
    return [system, os.path.join(programs, "NVIDIA Corporation", "NVSMI")]


def _load(linux_name: str, windows_name: str) -> "Optional[ctypes.CDLL]":
    """Load one of the driver's libraries. The loader's own search comes first, since TensorFlow would get that file."""
    import ctypes

    name, folders = (windows_name, _windows_folders()) if os.name == "nt" else (linux_name, _LINUX_FOLDERS)
    # From Python 3.8, ctypes searches PATH on Windows only when told to.
    options: Json = {"winmode": 0} if os.name == "nt" and sys.hexversion >= 0x03080000 else {}
    for path in [name] + [os.path.join(folder, name) for folder in folders]:
        try:
            return ctypes.CDLL(path, **options)
        except OSError:
            continue
    return None


def _path_of(library: "ctypes.CDLL", symbol: str) -> "Optional[str]":
    """Return the file that a library was loaded from. `symbol` is any function that it has."""
    import ctypes

    if sys.platform == "win32":
        name = ctypes.create_unicode_buffer(_LONGEST_PATH)
        ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(library._handle), name, len(name))
        return name.value
    info = (ctypes.c_char_p * 4)()  # a Dl_info: four pointers, of which the first is to the path
    ctypes.CDLL("libdl.so.2").dladdr(getattr(library, symbol), info)
    path = info[0]
    return os.path.realpath(os.fsdecode(path)) if path else None


def read_nvml(reading: "Json") -> None:
    """Fill `reading` with what NVML says of the driver and of each GPU."""
    library = _load(_LINUX_NVML, "nvml.dll")
    if library is None:
        reading["missing"] = True
        return
    import pynvml

    pynvml.nvmlLib = library  # nvidia-ml-py looks in fewer places
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        # nvidia-ml-py starts through nvmlInitWithFlags, which the oldest drivers lack.
        is_old = error.value == pynvml.NVML_ERROR_FUNCTION_NOT_FOUND and hasattr(library, "nvmlInit_v2")
        reading["error"] = library.nvmlInit_v2() if is_old else error.value
        if reading["error"]:
            return
    reading["driver"] = _ask_nvml("nvmlSystemGetDriverVersion")
    reading["cuda"] = _ask_nvml("nvmlSystemGetCudaDriverVersion_v2") or _ask_nvml("nvmlSystemGetCudaDriverVersion")
    reading.update(gpus=[], lost=[], refused=[])
    for index in range(_ask_nvml("nvmlDeviceGetCount") or 0):
        _emit(reading)
        try:
            reading["gpus"].append(_nvml_gpu(pynvml.nvmlDeviceGetHandleByIndex(index)))
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                reading["lost"].append(index)
            else:  # withheld from this job by a cgroup, or unable to start
                reading["refused"].append([index, error.value])


def _ask_nvml(function: str, *arguments: "Any") -> "Any":
    """Call a function of nvidia-ml-py, and return None if the driver has no answer. A crash or a lost GPU raises."""
    import pynvml

    try:
        value = getattr(pynvml, function)(*arguments)
    except Exception as error:  # for some calls that an old driver lacks, it raises a class of another family
        if isinstance(error, OSError) or getattr(error, "value", None) == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _nvml_gpu(handle: "Any") -> "Json":
    """Read one GPU. nvidia-ml-py's plain names call the newest entry points, so older ones are tried after them."""
    memory = _ask_nvml("nvmlDeviceGetMemoryInfo", handle)
    # The model in use, and the one after the next reboot.
    models = _ask_nvml("nvmlDeviceGetDriverModel", handle) or _ask_nvml("nvmlDeviceGetDriverModel_v1", handle)
    processes = _nvml_processes(handle)
    return {
        "name": _ask_nvml("nvmlDeviceGetName", handle),
        "uuid": _ask_nvml("nvmlDeviceGetUUID", handle),
        "capability": _ask_nvml("nvmlDeviceGetCudaComputeCapability", handle),
        "memory": memory.total // _MIB if memory else None,
        "used": memory.used // _MIB if memory else None,
        "model": _DRIVER_MODELS.get(models[0]) if models else None,
        "processes": processes,
    }


def _nvml_processes(handle: "Any") -> "List[Any]":
    """Return the id, name and MiB of each process that uses a GPU."""
    by_id = {}
    for function in ("nvmlDeviceGetComputeRunningProcesses", "nvmlDeviceGetGraphicsRunningProcesses"):
        for process in _ask_nvml(function, handle) or _ask_nvml(function + "_v2", handle) or []:
            pid, used = process.pid, process.usedGpuMemory
            name = _read("/proc/{}/comm".format(pid)).strip() or _ask_nvml("nvmlSystemGetProcessName", pid) or "?"
            by_id[pid] = [pid, name, None if used is None else used // _MIB]
    return list(by_id.values())


def read_cuda(reading: "Json") -> None:
    """Fill `reading` with what libcuda says of itself and of each GPU that it can use."""
    library = _load(_LINUX_LIBCUDA, "nvcuda.dll")
    if library is None or not hasattr(library, "cuInit"):
        reading["missing"] = True
        return
    reading["path"] = _path_of(library, "cuInit")
    _emit(reading)
    reading["error"] = library.cuInit(0)
    reading["cuda"] = _cuda_number(library, "cuDriverGetVersion")
    reading["gpus"] = []
    if not reading["error"]:
        for index in range(_cuda_number(library, "cuDeviceGetCount") or 0):
            reading["gpus"].append(_cuda_gpu(library, index))


def _call_cuda(library: "ctypes.CDLL", function: str, *arguments: "Any") -> bool:
    """Call a function of libcuda, and return whether it exists and succeeded."""
    return hasattr(library, function) and getattr(library, function)(*arguments) == 0


def _cuda_number(library: "ctypes.CDLL", function: str, *arguments: "Any") -> "Optional[int]":
    """Return the number that a function of libcuda writes through its first argument; None if it fails."""
    import ctypes

    number = ctypes.c_int()
    return number.value if _call_cuda(library, function, ctypes.byref(number), *arguments) else None


def _cuda_gpu(library: "ctypes.CDLL", index: int) -> "Json":
    import ctypes

    device = _cuda_number(library, "cuDeviceGet", index)
    name = ctypes.create_string_buffer(256)
    _call_cuda(library, "cuDeviceGetName", name, len(name) - 1, device)
    values = {key: _cuda_number(library, "cuDeviceGetAttribute", code, device) for key, code in ATTRIBUTES.items()}
    major = values["COMPUTE_CAPABILITY_MAJOR"]
    uuid = ctypes.create_string_buffer(16)
    # Not _v2, which gives a MIG instance an id of its own where NVML lists the whole GPU's.
    has_uuid = _call_cuda(library, "cuDeviceGetUuid", uuid, device)
    size = ctypes.c_size_t()
    has_size = _call_cuda(library, "cuDeviceTotalMem_v2", ctypes.byref(size), device)
    return {
        "name": name.value.decode(errors="replace"),
        "uuid": uuid.raw.hex() if has_uuid else None,
        "capability": [major, values["COMPUTE_CAPABILITY_MINOR"]] if major else None,
        "memory": size.value // _MIB if has_size else None,
        "watchdog": values["KERNEL_EXEC_TIMEOUT"],
        "multiprocessors": values["MULTIPROCESSOR_COUNT"],
        "vmm": values["VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"],
        "mode": values["COMPUTE_MODE"],
    }


def read_models(reading: "Json", root: str = "") -> None:
    """Fill `reading` with the kernel module's names for the GPUs, which it has even where the libraries fail."""
    folder = root + "/proc/driver/nvidia/gpus/"
    lines = [line for bus in _list(folder) for line in _read(folder + bus + "/information").splitlines()]
    reading["names"] = [line[len("Model:") :].strip() for line in lines if line.startswith("Model:")]


def read_kernel_release(root: str = "") -> str:
    return _read(root + "/proc/sys/kernel/osrelease").strip()


def read_system(root: str = "") -> "Json":
    """Return what can be learnt without calling the driver. `root` is where /proc and /sys are."""
    reading: Json = {"visible": os.environ.get("CUDA_VISIBLE_DEVICES"), "platform": sys.platform}
    if sys.platform == "win32":
        import ctypes

        arch = os.environ.get("PROCESSOR_ARCHITEW6432") or os.environ.get("PROCESSOR_ARCHITECTURE", "")
        # Older Windows answers no for features that it has not heard of, so only a yes counts.
        avx = True if ctypes.windll.kernel32.IsProcessorFeaturePresent(_PF_AVX_INSTRUCTIONS_AVAILABLE) else None
        return dict(reading, arch=arch, avx=avx, devices=_windows_cards(), folders=_windows_folders())
    try:
        _, _, glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")
    except (ValueError, OSError):
        glibc = None
    cpu_flags = [line.split() for line in _read(root + "/proc/cpuinfo").splitlines() if line.startswith("flags")]
    has_marker = any(os.path.exists(root + marker) for marker in _CONTAINER_MARKERS)
    return dict(
        reading,
        glibc=glibc,
        arch=os.uname().machine,
        avx="avx" in cpu_flags[0] if cpu_flags else None,
        kernel=read_kernel_release(root),
        module=_read(root + "/proc/driver/nvidia/version"),
        devices=_pci_cards(root),
        container=has_marker or "KUBERNETES_SERVICE_HOST" in os.environ,
        jetson=os.path.exists(root + "/etc/nv_tegra_release"),
    )


def _pci_cards(root: str) -> "List[Json]":
    """Return NVIDIA's display controllers on the PCI bus."""
    cards = []
    bus = root + "/sys/bus/pci/devices/"
    for slot in _list(bus):
        is_nvidias = _read(bus + slot + "/vendor").strip() == "0x" + _NVIDIA
        if is_nvidias and _read(bus + slot + "/class").startswith(_DISPLAY_CONTROLLER):
            device = _read(bus + slot + "/device").strip()[len("0x") :]
            cards.append({"name": _pci_name(device, root)})
    return cards


def _pci_name(device: str, root: str) -> str:
    """Look one of NVIDIA's devices up in the system's copy of the PCI ID list.

    Under each vendor's line, that has indented ones such as "1b06  GP102 [GeForce GTX 1080 Ti]".
    """
    for path in ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"):
        if not os.path.isfile(root + path):
            continue
        with open(root + path, errors="replace") as stream:
            is_nvidias = False
            for line in stream:
                if line[:1].isalnum():
                    is_nvidias = line.startswith(_NVIDIA)
                elif is_nvidias and line.startswith("\t" + device):
                    _, _, product = line[len("\t1b06") :].strip().rpartition("[")
                    return product.rstrip("]")
    return "NVIDIA PCI device {}:{}".format(_NVIDIA, device)


def _windows_cards() -> "List[Json]":
    """Return NVIDIA's entries among Device Manager's display adapters."""
    cards: List[Json] = []
    if sys.platform == "win32":
        import winreg

        for index in range(_MOST_ADAPTERS):
            try:
                with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _ADAPTERS_KEY + "{:04}".format(index)) as key:
                    provider, _ = winreg.QueryValueEx(key, "ProviderName")
                    name, _ = winreg.QueryValueEx(key, "DriverDesc")
                    driver, _ = winreg.QueryValueEx(key, "DriverVersion")
            except OSError:
                continue
            if "nvidia" in str(provider).lower():
                cards.append({"name": name, "driver": driver})
    return cards


def _run_all(commands: "List[List[str]]", deadline: float, env: "Optional[Dict[str, str]]") -> "List[Json]":
    """Run the commands side by side, and return the output and status of each. The status is None if it hung.

    A child that hangs is killed and not waited for: it may be stuck inside the kernel.
    """
    import subprocess
    import threading

    def watch(command: "List[str]", result: "Json") -> None:
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env
            )
        except OSError:
            result["status"] = _NOT_FOUND
            return
        children.append(child)
        for line in child.stdout or ():
            result["output"] += line.decode(errors="replace")
        result["status"] = child.wait()

    children: List[subprocess.Popen[bytes]] = []
    results: List[Json] = [{"status": None, "output": ""} for _ in commands]
    threads = [
        threading.Thread(target=watch, args=(command, results[index]), daemon=True)
        for index, command in enumerate(commands)
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return [dict(result) for result in results]  # copies, which the killing of a child cannot change
    finally:
        for child in children:
            child.kill()


def last_reading(output: str) -> "Optional[Json]":
    """Return the last whole reading that `_emit` printed.

    Anything may stand around it: banners, module messages, a rank that srun puts before each line.
    """
    import json

    for line in reversed(output.splitlines()):
        if MARK + "{" in line:
            _, _, after_mark = line.partition(MARK)
            try:
                reading: Json = json.JSONDecoder().raw_decode(after_mark)[0]
            except ValueError:
                continue
            return reading
    return None


def _find_smi() -> "Optional[str]":
    """Return the path of nvidia-smi. Importing shutil.which for this would add a tenth to every detection."""
    name, folders = ("nvidia-smi.exe", _windows_folders()) if os.name == "nt" else ("nvidia-smi", [_WSL_FOLDER])
    paths = [os.path.join(folder, name) for folder in os.get_exec_path() + folders if folder]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _read_smi(smi: str, deadline: float, env: "Optional[Dict[str, str]]") -> "Json":
    """Return nvidia-smi's CSV and its table, and the CSV's status. Before R510 it refuses a query for compute_cap."""
    commands = [[smi, SMI_QUERY + ",compute_cap", "--format=csv"], [smi, SMI_QUERY, "--format=csv"], [smi]]
    with_capability, without_capability, table = _run_all(commands, deadline, env)
    csv = with_capability if with_capability["status"] == 0 else without_capability
    return {"status": csv["status"], "output": csv["output"] + "\n" + table["output"]}


def time_limit(cards: int = _MOST_CARDS_WAITED_FOR) -> float:
    """Return the seconds that the driver of so many cards may take to answer, unless the user has set another limit."""
    try:
        seconds = float(os.environ.get(TIME_LIMIT_VARIABLE, ""))
    except ValueError:
        seconds = 0
    further_cards = max(0, min(cards, _MOST_CARDS_WAITED_FOR) - 1)
    return seconds if 0 < seconds < 1e6 else TIME_LIMIT + _SECONDS_PER_FURTHER_CARD * further_cards


def _shows_gpu(system: "Json") -> bool:
    """Return whether the system has a card, its kernel module, or a device file that leads to one."""
    return bool(system["devices"] or system.get("module")) or any(map(os.path.exists, DEVICE_FILES))


def _is_own_executable(python: str) -> bool:
    """Return whether this is the very file that Linux is running here, and not a script that starts it."""
    try:
        return os.path.samefile(python, "/proc/self/exe")
    except OSError:
        return False


def _loader_finds_no_driver(python: str) -> bool:
    """Return whether glibc's loader says that it finds neither of the driver's libraries for this Python.

    It is asked as ldd asks it, which runs no code and takes far less time than a Python's start.
    """
    names = [_LINUX_NVML, _LINUX_LIBCUDA]
    in_folders = [os.path.join(folder, name) for folder in _LINUX_FOLDERS for name in names]
    if not _is_own_executable(python) or any(map(os.path.exists, in_folders)):
        return False
    preloaded = " ".join([os.environ.get("LD_PRELOAD", ""), *names])
    env = dict(os.environ, LD_TRACE_LOADED_OBJECTS="1", LD_PRELOAD=preloaded)
    (listing,) = _run_all([[python, "--version"]], time.monotonic() + _SECONDS_FOR_LOADER, env)
    return all(_LOADER_LACKS.format(name) in listing["output"] for name in names)


def collect(pynvml_folder: str, python: str = sys.executable, env: "Optional[Dict[str, str]]" = None) -> "Json":
    """Return the reading of each source, as `python` gets it with the variables `env`. readings.py parses them."""
    system = read_system()
    has_no_driver = env is None and not _shows_gpu(system) and _loader_finds_no_driver(python)
    seconds = time_limit(len(system["devices"]))
    deadline = time.monotonic() + seconds
    # With `env`, the Python is some environment's own, in which no bytecode is to be left.
    options = ["-I", "-S", "-B"] if env else ["-I", "-S"]
    own_folder = os.path.dirname(os.path.abspath(__file__))

    def read_in_children(*sources: str) -> "List[Json]":
        start = [python, *options, "-c", _CHILD, own_folder]
        commands = [[*start, source, pynvml_folder, str(seconds)] for source in sources]
        results = _run_all(commands, deadline, env)
        return [dict(last_reading(result["output"]) or {}, status=result["status"]) for result in results]

    if env is not None:
        system["visible"] = env.get("CUDA_VISIBLE_DEVICES")
    if has_no_driver:
        nvml = cuda = {"missing": True, "status": 0}  # what each child would report
    else:
        nvml, cuda = read_in_children("nvml", "cuda")
    readings: Json = {"system": system, "nvml": nvml, "cuda": cuda, "seconds": seconds}
    if nvml.get("gpus") or cuda.get("gpus") or time.monotonic() >= deadline:
        return readings

    smi = _find_smi()
    if smi:
        readings["smi"] = _read_smi(smi, deadline, env)
    if system.get("module"):
        (readings["models"],) = read_in_children("models")
    return readings


def _read_as_child(source: str, pynvml_folder: str, seconds: float) -> None:
    """Print the reading of one source. This process may hang or crash in doing so."""
    import ctypes

    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)  # for a crash or a missing DLL
    else:
        ctypes.CDLL(None).alarm(int(seconds) + 2)  # ends us even if the parent was killed
    sys.path.append(pynvml_folder)
    readers: Dict[str, Callable[..., None]] = {"nvml": read_nvml, "cuda": read_cuda, "models": read_models}
    reading: Json = {}
    try:
        readers[source](reading)
    except OSError:  # on Windows, ctypes turns a crash inside the library into this
        os._exit(1)
    except Exception as error:  # our fault or the library's, not the driver's: the other sources still count
        reading["exception"] = repr(error)
    _emit(reading)


def main(source: str, pynvml_folder: str, seconds: str = "") -> None:
    """Print one source's reading; or, on a remote node, "all" of them."""
    if source == "all":
        _emit(collect(pynvml_folder))
    else:
        _read_as_child(source, pynvml_folder, float(seconds))
    os._exit(0)  # unloading a broken driver can hang too


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
