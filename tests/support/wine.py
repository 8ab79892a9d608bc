"""Real Windows Python under Wine, with envbuilder's wheel in it and the simulated driver as DLLs."""

import json
import os
import shutil
import subprocess

from envbuilder.locking.conda_solve import CondaRequest, CondaTarget, solve_conda
from envbuilder.registry import download
from envbuilder.registry.configuration import load_settings
from tests.support import simulator
from tests.support.real import built_wheel, conda_programs, sh, uv
from tests.support.registry import Registry
from tests.support.shells import SHOW_VARIABLES
from tests.support.user import User, clean_variables

GTX_1650 = {"SIM_GPUS": "GeForce GTX 1650:7.5:4096", "SIM_DRIVER": "461.72", "SIM_CUDA": "11020", "SIM_WDDM": "1"}
AWKWARD = "a \"b & echo c | d' %PATH% ^ $x <y> (z)"
DEEP_HEADER = "tensorflow/include/" + "a_rather_long_folder_name/" * 9 + "end.h"
COMPILER = "x86_64-w64-mingw32-gcc"
# Wine 8 lacks this DLL, which Rust programs (uv, rattler) import.
RANDOM = "int SystemFunction036(void *, unsigned); int ProcessPrng(void *p, unsigned long long n) { return SystemFunction036(p, n); }"
# conda-forge's Windows cudatoolkit and cudnn cannot be had here. These have their names, and answer for their versions.
TOOLKIT = ["cudart64_110", "cublas64_11", "cufft64_10", "curand64_10", "cusolver64_11", "cusparse64_11"]
CUDNN = ["cudnn64_8", *(f"cudnn_{part}64_8" for part in ("ops_infer", "cnn_infer", "ops_train", "cnn_train"))]
LIBRARY = "unsigned long long cudnnGetVersion(void) { return 8100; }" + "".join(
    f"int {name.partition('64')[0]}GetProperty(int part, int *value) {{ *value = 1; return 0; }}" for name in TOOLKIT
)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def dll(source, path, *options):
    sh(COMPILER, "-shared", "-xc", "-", "-o", path, *options, input=source)
    return path.read_bytes()


class Wine:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "python"
        self.variables = clean_variables() | {
            "WINEPREFIX": str(folder / "wine"),
            "WINEDEBUG": "-all",
            "LANG": "C.UTF-8",
        }
        # Wine's own ucrtbase lacks a function that NumPy needs.
        self.variables["WINEDLLOVERRIDES"] = "ucrtbase=n,b;winedbg.exe=d;mscoree=d;mshtml=d"
        self.variables |= {
            name: windows_path(os.environ[name]) for name in ("SSL_CERT_FILE", "PIP_CERT") if name in os.environ
        }
        self.variables.pop("SSL_CERT_DIR", None)
        (folder / "wine").mkdir()
        self.quietly("wineserver", "--persistent=600")
        self.quietly("wineboot", "-i")
        self.quietly("winecfg", "-v", "win10")
        self.system = folder / "wine" / "drive_c" / "windows" / "system32"
        dll(RANDOM, self.system / "bcryptprimitives.dll", "-ladvapi32")
        simulator.build(self.system, ["nvml.dll", "nvcuda.dll"], COMPILER)
        conda_programs(self.python, "python=3.10", platform="win-64")
        site = self.python / "Lib" / "site-packages"
        target = ("--python-platform", "windows", "--python-version", "3.10", "--target", site, "--link-mode", "copy")
        uv("pip", "install", "--quiet", *target, built_wheel(folder / "dist"), "pytest", "hypothesis", "numpy")
        (self.python / "Scripts").mkdir(exist_ok=True)
        shutil.copy(site / "bin" / "uv.exe", self.python / "Scripts")

    def quietly(self, *command):
        """Wine's services would hold a pipe open long after the command."""
        subprocess.run(
            command,
            env=self.variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=command[0] != "wineserver",
        )

    def set_value(self, key, name, value, kind="REG_SZ"):
        self.quietly("wine", "reg", "add", key, "/v", name, "/t", kind, "/d", value, "/f")

    def variables_after_each(self, scripts, variables, folder):
        """Have cmd call these batch files in turn, and return its variables after each."""
        (folder / "show.py").write_text(SHOW_VARIABLES)
        names = {f"SCRIPT{number}": windows_path(script) for number, script in enumerate(scripts)}
        lines = ["@echo off", *(f'call "%{name}%"\n"%SHOWING%" show.py' for name in names)]
        (folder / "try.bat").write_text("\n".join(lines), newline="\r\n")
        env = variables | names | {"SHOWING": windows_path(self.python / "python.exe")}
        command = ["wine", "cmd", "/c", "try.bat"]
        done = subprocess.run(command, cwd=folder, env=env, input="", capture_output=True, encoding="cp437", check=True)
        assert done.stderr == ""
        return [json.loads(line) for line in done.stdout.splitlines()]

    def user(self, name, variables):
        user = User(
            self.folder / name,
            self.variables | variables,
            ["wine", str(self.python / "python.exe"), "-m", "envbuilder"],
        )
        user.variables["ENVBUILDER_HOME"] = windows_path(user.store)
        user.variables["ENVBUILDER_CACHE"] = windows_path(self.folder / "cache")
        return user

    def channel(self):
        """conda-forge's real Windows Python, served on loopback beside the stand-ins for CUDA."""
        registry, settings = Registry(), load_settings()
        target = CondaTarget("win-64", glibc=(), cuda=(11, 2))
        request = CondaRequest(["python=3.10", "pip", "vs2015_runtime"], {}, ["conda-forge"], target)
        for package in solve_conda(request, settings):
            subdir = package.url.split("/")[-2]
            path = download.fetch(download.Artifact(package.filename, package.sha256), package.url, settings.conda)
            registry.files[f"{subdir}/{package.filename}"] = path.read_bytes()
            fields = {
                key: getattr(package, key) for key in ("name", "version", "build", "depends", "md5", "sha256", "size")
            }
            registry.records[subdir][package.filename] = fields | {"build_number": 0, "subdir": subdir}
        library = dll(LIBRARY, self.folder / "library.dll")
        names = [*TOOLKIT, "cublasLt64_11"]
        toolkit = {f"Library/bin/{name}.dll": library for name in names} | {"Library/bin/libdevice.10.bc": "bitcode"}
        registry.add_conda("cudatoolkit", "11.2.2", "win-64", content=toolkit)
        registry.add_conda(
            "cudnn", "8.1.0.77", "win-64", ["cudatoolkit 11.*"], {f"Library/bin/{n}.dll": library for n in CUDNN}
        )
        return registry
