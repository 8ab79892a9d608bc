"""A small conda channel and package index on loopback, which can be told to misbehave.

The packages have the real ones' names and versions and almost no content. Its `python` is this interpreter in a
virtual environment's clothes, and its `tensorflow` does not work: real TensorFlow is for tests/test_real.py.
"""

import base64
import hashlib
import io
import json
import random
import sys
import tarfile
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from envbuilder.catalog.loader import load
from envbuilder.selection.stack import declared

PYTHON = "{}.{}".format(*sys.version_info)
LARGE = "nvidia_cublas_cu12-12.9.3.13-py3-none-any.whl"


def wheel(name, version, requires=(), content=None, tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: and-cuda\n"
    members = dict(content or {f"{name.replace('-', '_')}.py": f"__version__ = {version!r}\n"})
    members[f"{stem}.dist-info/METADATA"] = head + "".join(f"Requires-Dist: {line}\n" for line in requires)
    members[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    members = {path: data.encode() if isinstance(data, str) else data for path, data in members.items()}
    digests = {p: base64.urlsafe_b64encode(hashlib.sha256(d).digest()).decode().rstrip("=") for p, d in members.items()}
    record = "".join(f"{path},sha256={digests[path]},{len(data)}\n" for path, data in members.items())
    members[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, data in members.items():
            archive.writestr(zipfile.ZipInfo(path), data)
    return f"{stem}-{tag}.whl", packed.getvalue()


def conda_package(name, version, subdir, depends=(), content=None, build="h0_0"):
    index = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir}
    index["depends"] = list(depends)
    members = {path: data.encode() if isinstance(data, str) else data for path, data in (content or {}).items()}
    paths = [
        {"_path": p, "path_type": "hardlink", "sha256": hashlib.sha256(d).hexdigest(), "size_in_bytes": len(d)}
        for p, d in members.items()
    ]
    members["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1}).encode()
    members["info/index.json"] = json.dumps(index).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2", compresslevel=1) as archive:
        for path, data in members.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return f"{name}-{version}-{build}.tar.bz2", packed.getvalue(), index


class Registry:
    def __init__(self):
        self.files, self.records, self.wheels = {}, {"linux-64": {}, "win-64": {}, "noarch": {}}, {}
        self.requests, self.faults, self.password = [], {}, None
        self.refusal = 401
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.registry, self.server.daemon_threads = self, True
        self.server.handle_error = lambda *_: None  # clients are killed on purpose
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def start(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def copy_from(self, other):
        self.files, self.records = dict(other.files), {key: dict(value) for key, value in other.records.items()}
        self.wheels = {key: list(value) for key, value in other.wheels.items()}
        return self

    def variables(self, login=""):
        url = self.url.replace("://", f"://{login}")
        return {"CONDA_CHANNEL_ALIAS": url, "PIP_INDEX_URL": f"{url}/simple"}

    def add_wheel(self, name, *arguments, **options):
        filename, data = wheel(name, *arguments, **options)
        self.files[filename] = data
        self.wheels.setdefault(name, []).append(filename)

    def add_conda(self, name, version, subdir="linux-64", *arguments, **options):
        filename, data, index = conda_package(name, version, subdir, *arguments, **options)
        self.files[f"{subdir}/{filename}"] = data
        hashes = {"md5": hashlib.md5(data).hexdigest(), "sha256": hashlib.sha256(data).hexdigest()}
        self.records[subdir][filename] = index | hashes | {"size": len(data)}

    def downloads(self, name=""):
        return [path for path, _ in self.requests if path.endswith((".whl", ".tar.bz2")) and name in path]

    def content(self, path):
        parts = path.strip("/").split("/")
        if parts[0] == "simple" and parts[-1] in self.wheels:
            digests = {name: hashlib.sha256(self.files.get(name, b"")).hexdigest() for name in self.wheels[parts[1]]}
            links = (f'<a href="/packages/{name}#sha256={digest}">{name}</a>' for name, digest in digests.items())
            return "".join(links).encode()
        if parts[-1] == "repodata.json":
            records = self.records[parts[-2]]
            tables = {"packages": ".tar.bz2", "packages.conda": ".conda"}
            return json.dumps(
                {key: {n: r for n, r in records.items() if n.endswith(end)} for key, end in tables.items()}
            ).encode()
        return self.files.get(parts[-1] if parts[0] == "packages" else "/".join(parts[-2:]))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET(body=False)

    def do_GET(self, body=True):
        registry = self.server.registry
        path = "/" + self.path.split("/", 3)[3] if self.path.startswith("http") else self.path  # asked as a proxy
        path = path.partition("?")[0]
        registry.requests.append((self.path, dict(self.headers)))
        expected = registry.password and "Basic " + base64.b64encode(registry.password.encode()).decode()
        if expected and self.headers.get("Authorization") != expected:
            return self.answer(registry.refusal, b"", {"WWW-Authenticate": "Basic"})
        data = registry.content(path)
        queue = registry.faults.get(path.rpartition("/")[2], [])
        fault = queue.pop(0) if queue else None
        if data is None or isinstance(fault, int):
            return self.answer(fault or 404, b"", {"Retry-After": "0"})
        status, headers = 200, {"Content-Type": "text/html"} if "/simple/" in path else {}
        asked = self.headers.get("Range", "")
        if asked.startswith("bytes=") and asked.endswith("-") and fault != "no-range":
            start = int(asked[6:-1])
            status, headers = 206, {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            data = data[start:]
        if fault == "corrupt":
            data = bytes([data[0] ^ 1]) + data[1:]
        if fault == "length twice":  # as some proxies send it
            headers["Content-Length"] = f"{len(data)}, {len(data)}"
        if fault == "short":  # with a length that agrees
            data = data[: len(data) // 2]
        self.answer(status, data, headers, body, fault)

    def answer(self, status, data, headers, body=True, fault=None):
        self.send_response(status)
        for key, value in ({"Content-Length": str(len(data))} | headers).items():
            self.send_header(key, value)
        self.end_headers()
        if body and fault == "trickle":
            for start in range(0, len(data), 20_000):
                self.wfile.write(data[start : start + 20_000])
                time.sleep(0.1)
        elif body:
            self.wfile.write({"drop": data[: len(data) // 2], "stall": b""}.get(fault, data))
        if fault == "stall":
            time.sleep(30)


def standard():
    """Enough for the wheels recipe of 2.22 and 2.21, and the classic one of 2.10 and 2.11 on Linux and Windows."""
    registry, catalog = Registry(), load()
    base = Path(sys._base_executable).resolve()
    python = {
        "bin/python": base.read_bytes(),
        "pyvenv.cfg": f"home = {base.parent}\ninclude-system-site-packages = false\n",
    }
    python[f"lib/python{PYTHON}/site-packages/README.txt"] = "packages go here"
    for subdir in ("linux-64", "win-64"):
        for version in {PYTHON, "3.10", "3.13"}:
            usable = (version, subdir) == (PYTHON, "linux-64")
            registry.add_conda("python", f"{version}.1", subdir, content=python if usable else None)
        registry.add_conda("pip", "25.0", subdir, ["python"])
        windows = subdir == "win-64"
        toolkit = ["Library/bin/cudart64_110.dll"] if windows else ["lib/libcudart.so.11.0", "lib/libssl.so.3"]
        registry.add_conda("cudatoolkit", "11.2.2", subdir, content=dict.fromkeys(toolkit, "library"))
        for version in ("8.1.0.77", "8.9.7.29"):
            library = "Library/bin/cudnn64_8.dll" if windows else "lib/libcudnn.so.8"
            registry.add_conda("cudnn", version, subdir, ["cudatoolkit 11.*"], {library: "library"})
    registry.add_conda("vs2015_runtime", "14.44", "win-64")
    script = "export TOOL_HOME=$CONDA_PREFIX/share\n"
    registry.add_conda("tool", "1.0", content={"etc/conda/activate.d/tool.sh": script, "share/tool.txt": "sound"})
    registry.add_conda("gpu-tool", "1.0", "linux-64", ["cudnn"])
    registry.add_conda("six", "1.16", "linux-64", ["python"])
    for build in catalog.builds:
        if (build.source, build.platform) == ("pypi", "linux-64") and build.minor in (
            (2, 10),
            (2, 11),
            (2, 21),
            (2, 22),
        ):
            cuda = [line for line in build.requires if "and-cuda" in line]
            requires = ["numpy>=1.20", "six", "colorama; sys_platform == 'win32'", *cuda]
            content = {"tensorflow/__init__.py": "raise ImportError('this stand-in does not work')\n"}
            registry.add_wheel("tensorflow", build.version, requires, content)
    newest = next(build for build in catalog.builds if build.platform == "linux-64")
    versions = {"cudnn": ["9.10.2.21", "9.29.0.40"], "cuda-nvcc": ["12.9.86"], "cuda-runtime": ["12.9.79"]}
    for name, specifier in declared(newest).items():
        short = name.removeprefix("nvidia-").removesuffix("-cu12")
        if name.startswith("nvidia-") and short != "cublas":
            content = {f"nvidia/{short}/lib/lib{short}.so.9": "library", "nvidia/__init__.py": f"# {short}"}
            content |= {"nvidia/cuda_nvcc/bin/ptxas": "tool"} if short == "cuda-nvcc" else {}
            for version in versions.get(short, [specifier.partition(">=")[2].partition(",")[0]]):
                registry.add_wheel(name, version, content=content)
    large = {"nvidia/cublas/lib/libcublas.so.12": random.Random(0).randbytes(6_000_000)}
    registry.add_wheel("nvidia-cublas-cu12", "12.9.3.13", content=large)
    for name, version in (
        *(("numpy", "1.26.4"), ("numpy", "2.2.0"), ("six", "1.16"), ("colorama", "0.4"), ("setuptools", "70.0")),
        *(("pandas", "2.0"), ("ipykernel", "6.0"), ("tensorflow-cpu", "2.22.0"), ("nvidia-cuda-nvcc-cu11", "11.8.89")),
        ("nvidia-cudnn-cu13", "9.20.0"),
    ):
        registry.add_wheel(name, version)
    registry.add_wheel("wants-cpu", "1.0", ["tensorflow-cpu"])
    registry.add_wheel("wants-old-tf", "1.0", ["tensorflow<2.12"])
    registry.add_wheel("wants-other-cudnn", "1.0", ["nvidia-cudnn-cu12==9.29.0.40"])
    registry.add_wheel("wants-cuda-13", "1.0", ["nvidia-cudnn-cu13"])
    return registry
