"""Raw readings of a machine's GPUs and driver. Stands alone and runs on Python 3.6, here or on a remote node.

Each source that calls the driver runs in a child process, because a broken driver hangs or kills its caller.
Children print their reading so far after every step, so that what came before a fault is kept.
"""

import ctypes
import json
import os
import sys

TYPE_CHECKING = False  # importing typing would slow every child
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional

    Json = Dict[str, Any]

TIME_LIMIT = 17.0
MARK = "ENVBUILDER-READING "
SMI_QUERY = "--query-gpu=index,name,uuid,memory.total,driver_version"
# CU_DEVICE_ATTRIBUTE_* in cuda.h.
ATTRIBUTES = {"KERNEL_EXEC_TIMEOUT": 17, "COMPUTE_CAPABILITY_MAJOR": 75, "COMPUTE_CAPABILITY_MINOR": 76}
_FOLDERS = ("/usr/lib/wsl/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64/nvidia", "/usr/local/nvidia/lib64")


def _emit(reading: "Json") -> None:
    print("\n" + MARK + json.dumps(reading), flush=True)


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as stream:
            return stream.read(65536)
    except OSError:
        return ""


def _list(path: str) -> "List[str]":
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


def _windows_folders() -> "List[str]":
    programs = os.environ.get("PROGRAMW6432") or os.environ.get("PROGRAMFILES", "C:\\Program Files")
    system = os.path.join(os.environ.get("WINDIR", "C:\\Windows"), "System32")
    return [system, os.path.join(programs, "NVIDIA Corporation", "NVSMI")]


def _load(linux: str, windows: str) -> "Optional[ctypes.CDLL]":
    """By the loader's own search first, since that is the file TensorFlow would get."""
    name, folders = (windows, _windows_folders()) if os.name == "nt" else (linux, list(_FOLDERS))
    options: Json = {"winmode": 0} if os.name == "nt" and sys.hexversion >= 0x03080000 else {}
    for path in [name] + [os.path.join(folder, name) for folder in folders]:
        try:
            return ctypes.CDLL(path, **options)
        except OSError:
            continue
    return None


def _path_of(library: "ctypes.CDLL", symbol: str) -> "Optional[str]":
    if sys.platform == "win32":
        name = ctypes.create_unicode_buffer(32768)
        ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(library._handle), name, len(name))
        return name.value
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL("libdl.so.2").dladdr(getattr(library, symbol), info)
    return os.path.realpath(os.fsdecode(info[0])) if info[0] else None


def _process_name(pid: int) -> str:
    return _read("/proc/{}/comm".format(pid)).strip()


def read_nvml(reading: "Json") -> None:
    library = _load("libnvidia-ml.so.1", "nvml.dll")
    if library is None:
        reading["missing"] = True
        return
    import pynvml

    pynvml.nvmlLib = library  # nvidia-ml-py looks in fewer places

    def ask(function: str, *arguments: "Any") -> "Any":
        try:
            value = getattr(pynvml, function)(*arguments)
        except Exception as error:  # for some calls that an old driver lacks, it raises a class of another family
            if isinstance(error, OSError) or getattr(error, "value", None) == pynvml.NVML_ERROR_GPU_IS_LOST:
                raise
            return None
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        # nvidia-ml-py starts through nvmlInitWithFlags, which the oldest drivers lack.
        is_old = error.value == pynvml.NVML_ERROR_FUNCTION_NOT_FOUND and hasattr(library, "nvmlInit_v2")
        reading["error"] = library.nvmlInit_v2() if is_old else error.value
        if reading["error"]:
            return
    reading["driver"] = ask("nvmlSystemGetDriverVersion")
    reading["cuda"] = ask("nvmlSystemGetCudaDriverVersion_v2") or ask("nvmlSystemGetCudaDriverVersion")
    reading["gpus"], reading["lost"], reading["refused"] = [], [], []
    for index in range(ask("nvmlDeviceGetCount") or 0):
        _emit(reading)
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            # nvidia-ml-py's plain names call the newest entry points, which older drivers lack.
            memory = ask("nvmlDeviceGetMemoryInfo", handle)
            model = ask("nvmlDeviceGetDriverModel", handle) or ask("nvmlDeviceGetDriverModel_v1", handle)
            users = {}
            for kind in ("Compute", "Graphics"):
                listing = "nvmlDeviceGet{}RunningProcesses".format(kind)
                for user in ask(listing, handle) or ask(listing + "_v2", handle) or []:
                    name = _process_name(user.pid) or ask("nvmlSystemGetProcessName", user.pid) or "?"
                    users[user.pid] = [user.pid, name, user.usedGpuMemory and user.usedGpuMemory >> 20]
            gpu = {
                "name": ask("nvmlDeviceGetName", handle),
                "uuid": ask("nvmlDeviceGetUUID", handle),
                "capability": ask("nvmlDeviceGetCudaComputeCapability", handle),
                "memory": memory.total >> 20 if memory else None,
                "used": memory.used >> 20 if memory else None,
                "model": {0: "WDDM", 1: "TCC", 2: "MCDM"}.get(model[0]) if model else None,
                "processes": list(users.values()),
            }
            reading["gpus"].append(gpu)
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                reading["lost"].append(index)
            else:  # withheld from this job by a cgroup, or unable to start
                reading["refused"].append([index, error.value])


def read_cuda(reading: "Json") -> None:
    library = _load("libcuda.so.1", "nvcuda.dll")
    if library is None or not hasattr(library, "cuInit"):
        reading["missing"] = True
        return

    def call(function: str, *arguments: "Any") -> bool:
        return hasattr(library, function) and getattr(library, function)(*arguments) == 0

    def number(function: str, *arguments: "Any") -> "Optional[int]":
        value = ctypes.c_int()
        return value.value if call(function, ctypes.byref(value), *arguments) else None

    reading["path"] = _path_of(library, "cuInit")
    _emit(reading)
    reading["error"] = library.cuInit(0)
    reading["cuda"] = number("cuDriverGetVersion")
    reading["gpus"] = []
    for index in range(0 if reading["error"] else number("cuDeviceGetCount") or 0):
        device = number("cuDeviceGet", index)
        name, uuid, memory = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16), ctypes.c_size_t()
        call("cuDeviceGetName", name, 255, device)
        has = {key: number("cuDeviceGetAttribute", attribute, device) for key, attribute in ATTRIBUTES.items()}
        capability = [has["COMPUTE_CAPABILITY_MAJOR"], has["COMPUTE_CAPABILITY_MINOR"]]
        gpu = {
            "name": name.value.decode(errors="replace"),
            # Not _v2, which gives a MIG instance an id of its own where NVML lists the whole GPU's.
            "uuid": uuid.raw.hex() if call("cuDeviceGetUuid", uuid, device) else None,
            "capability": capability if capability[0] else None,
            "memory": memory.value >> 20 if call("cuDeviceTotalMem_v2", ctypes.byref(memory), device) else None,
            "watchdog": has["KERNEL_EXEC_TIMEOUT"],
        }
        reading["gpus"].append(gpu)


def read_models(reading: "Json", root: str = "") -> None:
    folder = root + "/proc/driver/nvidia/gpus/"
    lines = [line for bus in _list(folder) for line in _read(folder + bus + "/information").splitlines()]
    reading["names"] = [line.partition(":")[2].strip() for line in lines if line.startswith("Model:")]


def _pci_name(device: str, root: str) -> str:
    """The name in the system's copy of the PCI ID list."""
    for path in ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"):
        if os.path.isfile(root + path):
            with open(root + path, errors="replace") as stream:
                vendor = ""
                for line in stream:
                    vendor = line[:4] if line[:1].isalnum() else vendor
                    if vendor == "10de" and line.startswith("\t" + device):
                        return line[5:].strip().rpartition("[")[2].rstrip("]")
    return "NVIDIA PCI device 10de:" + device


def _windows_adapters() -> "List[Json]":
    """NVIDIA's entries among Device Manager's display adapters."""
    found: List[Json] = []
    if sys.platform == "win32":
        import winreg

        adapters = "SYSTEM\\CurrentControlSet\\Control\\Class\\{4d36e968-e325-11ce-bfc1-08002be10318}\\"
        for index in range(32):
            try:
                with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, adapters + "{:04}".format(index)) as key:
                    values = [winreg.QueryValueEx(key, n)[0] for n in ("ProviderName", "DriverDesc", "DriverVersion")]
            except OSError:
                continue
            if "nvidia" in str(values[0]).lower():
                found.append({"name": values[1], "driver": values[2]})
    return found


def read_system(root: str = "") -> "Json":
    """What can be learnt without calling the driver. `root` is where /proc and /sys are."""
    reading: Json = {"visible": os.environ.get("CUDA_VISIBLE_DEVICES"), "platform": sys.platform}
    if sys.platform == "win32":
        arch = os.environ.get("PROCESSOR_ARCHITEW6432") or os.environ.get("PROCESSOR_ARCHITECTURE", "")
        # Older Windows answers no for features that it has not heard of, so only a yes counts.
        avx = bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(39)) or None
        return dict(reading, arch=arch, avx=avx, devices=_windows_adapters(), folders=_windows_folders())
    flags = [line.split() for line in _read(root + "/proc/cpuinfo").splitlines() if line.startswith("flags")]
    try:
        reading["glibc"] = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    except (ValueError, OSError):
        reading["glibc"] = None
    bus = root + "/sys/bus/pci/devices/"
    cards = [bus + slot for slot in _list(bus) if _read(bus + slot + "/vendor").strip() == "0x10de"]
    cards = [card for card in cards if _read(card + "/class").startswith("0x03")]
    return dict(
        reading,
        arch=os.uname().machine,
        avx="avx" in flags[0] if flags else None,
        kernel=_read(root + "/proc/sys/kernel/osrelease").strip(),
        module=_read(root + "/proc/driver/nvidia/version"),
        devices=[{"name": _pci_name(_read(card + "/device").strip()[2:], root)} for card in cards],
        container=any(os.path.exists(root + p) for p in ("/.dockerenv", "/run/.containerenv", "/.singularity.d"))
        or "KUBERNETES_SERVICE_HOST" in os.environ,
        jetson=os.path.exists(root + "/etc/nv_tegra_release"),
    )


def _run_all(commands: "List[List[str]]", deadline: float, env: "Optional[Dict[str, str]]") -> "List[Json]":
    """Side by side. A child that hangs is killed and not waited for: it may be stuck inside the kernel."""
    import subprocess
    import threading
    import time

    def watch(command: "List[str]", result: "Json") -> None:
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env
            )
        except OSError:
            result["status"] = 127
            return
        children.append(child)
        for line in child.stdout or ():
            result["output"] += line.decode(errors="replace")
        result["status"] = child.wait()

    children: List[subprocess.Popen[bytes]] = []
    results: List[Json] = [{"status": None, "output": ""} for _ in commands]
    threads = [threading.Thread(target=watch, args=(c, results[i]), daemon=True) for i, c in enumerate(commands)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return [dict(result) for result in results]
    finally:
        for child in children:
            child.kill()


def last_reading(output: str) -> "Optional[Json]":
    """Anything may stand around a reading: banners, module messages, a rank that srun puts before each line."""
    for line in reversed(output.splitlines()):
        if MARK + "{" in line:
            try:
                reading: Json = json.JSONDecoder().raw_decode(line.partition(MARK)[2])[0]
            except ValueError:
                continue
            return reading
    return None


def _find_smi() -> "Optional[str]":
    """Not by shutil.which: importing that would add a tenth to every detection."""
    name, folders = ("nvidia-smi.exe", _windows_folders()) if os.name == "nt" else ("nvidia-smi", list(_FOLDERS[:1]))
    paths = [os.path.join(folder, name) for folder in os.get_exec_path() + folders if folder]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def collect(pynvml_folder: str, python: str = sys.executable, env: "Optional[Dict[str, str]]" = None) -> "Json":
    import time

    deadline = time.monotonic() + TIME_LIMIT

    def children(*sources: str) -> "List[Json]":
        commands = [
            [python, "-I", "-S", *(["-B"] if env else []), os.path.abspath(__file__), source, pynvml_folder]
            for source in sources
        ]
        return [dict(last_reading(r["output"]) or {}, status=r["status"]) for r in _run_all(commands, deadline, env)]

    readings = {"system": read_system()}
    if env is not None:
        readings["system"]["visible"] = env.get("CUDA_VISIBLE_DEVICES")
    readings["nvml"], readings["cuda"] = children("nvml", "cuda")
    if not readings["nvml"].get("gpus") and not readings["cuda"].get("gpus") and time.monotonic() < deadline:
        smi = _find_smi()
        if smi:
            # Before R510 the tool refuses the whole query over compute_cap.
            queries = [[smi, SMI_QUERY + extra, "--format=csv"] for extra in (",compute_cap", "")]
            new, old, banner = _run_all([*queries, [smi]], deadline, env)
            table = new if new["status"] == 0 else old
            readings["smi"] = {"status": table["status"], "output": table["output"] + "\n" + banner["output"]}
        if readings["system"].get("module"):
            readings["models"] = children("models")[0]
    return readings


def main(source: str, pynvml_folder: str) -> None:
    if source == "all":
        _emit(collect(pynvml_folder))
    else:
        if sys.platform == "win32":
            ctypes.windll.kernel32.SetErrorMode(0x8003)  # no dialog box for a crash or a missing DLL
        else:
            ctypes.CDLL(None).alarm(int(TIME_LIMIT) + 2)  # ends us even if the parent was killed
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
    os._exit(0)  # unloading a broken driver can hang too


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
