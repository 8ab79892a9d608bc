"""Small ELF files that hold CUDA fat binaries."""

import struct


def lz4(data):
    """One run of literals, then a match that repeats the last byte."""
    extra = len(data) - 15
    return b"\xf4" + b"\xff" * (extra // 255) + bytes([extra % 255]) + data + b"\x01\x00"


def entry(kind, architecture, payload=b"\0" * 8, flags=0):
    payload += b"\0" * (-len(payload) % 8)
    return struct.pack("<H2xIQ8xHHI8xQ16x", kind, 64, len(payload), 5, 8, architecture, flags) + payload


def fatbin(sass=(), ptx=None):
    """`ptx` is what the compressed text's .target line says; the header never has the suffix."""
    body = b"".join(entry(2, architecture) for architecture in sass)
    if ptx:
        body += entry(1, int(ptx.rstrip("af")), lz4(f"\n\n.version 8.5\n.target sm_{ptx}\n".encode()), 0x2000)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def elf(sections):
    sections = {".shstrtab": b"", **sections}
    sections[".shstrtab"] = "\0".join(["", *sections, ""]).encode()
    body, headers = b"", b"\0" * 64
    for name, data in sections.items():
        place = sections[".shstrtab"].index(f"\0{name}\0".encode()) + 1
        headers += struct.pack("<II16xQQ24x", place, 3 if name == ".shstrtab" else 1, 64 + len(body), len(data))
        body += data
    head = b"\x7fELF\x02\x01".ljust(40, b"\0") + struct.pack("<Q10xHHH", 64 + len(body), 64, len(sections) + 1, 1)
    return head + body + headers


def tensorflow_files(sass=(60, 70, 80, 90), cuda="12.5.1", cudnn=(9, 10), elementwise="90a"):
    config = f'#define TF_CUDA_VERSION "{cuda}"\n#define TF_CUDART_VERSION "12"\n#define TF_CUBLAS_VERSION "12"\n'
    rodata = b"other data" + fatbin(sass[:-1], elementwise) + b"more"
    return {
        "tensorflow/__init__.py": b"",
        "tensorflow/libtensorflow_cc.so.2": elf({".nv_fatbin": fatbin(sass, "90") * 2, ".rodata": rodata}),
        "tensorflow/python/_pywrap_tensorflow_internal.so": elf({}),
        "tensorflow/include/cuda/cuda_config.h": config.encode(),
        "tensorflow/include/cudnn_version.h": "#define CUDNN_MAJOR {}\n#define CUDNN_MINOR {}\n".format(
            *cudnn
        ).encode(),
    }


def torch_files(sass=(75, 80, 90), cuda="13.2", linked_in=()):
    """A build with code for `sass`, and as much for `linked_in` from NVIDIA's libraries. A CPU build has no `cuda`."""
    files = {"torch/__init__.py": b"", "torch/version.py": f"cuda: Optional[str] = {cuda!r}\n".encode()}
    if not cuda:
        return files
    own = " ".join(f"sm_{architecture}" for architecture in sass)
    return files | {
        "torch/lib/libtorch_cuda.so": elf({".nv_fatbin": fatbin([*sass, *linked_in])}),
        "torch/lib/libtorch_cuda_linalg.so": elf({".nv_fatbin": fatbin([50, 60])}),
        "torch/lib/libtorch_python.so": elf({".rodata": f"sm_35\0{own}\0".encode()}),
    }


def jax_plugin_files(major=13, cuda=13040, cudnn=91200):
    """The smaller wheel of the plugin. Its module of versions returns each number as the real one does on x86-64."""
    functions = b"".join(b"\x55\xbf" + struct.pack("<I", number) + b"\xe8" for number in (64, cuda, cudnn, 12200))
    return {
        f"jax_cuda{major}_plugin/_versions.so": elf({".text": functions}),
        f"jax_cuda{major}_plugin/_linalg.so": elf({".nv_fatbin": fatbin([75, 80])}),
    }


def jax_pjrt_files(major=13, sass=(75, 80, 90)):
    return {f"jax_plugins/xla_cuda{major}/xla_cuda_plugin.so": elf({".nv_fatbin": fatbin(sass, "90") * 4})}
