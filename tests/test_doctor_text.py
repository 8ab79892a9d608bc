"""doctor on pasted text, and machines from pasted text."""

import io
import json
import re
import subprocess
import sys
import textwrap
import tracemalloc

import pytest

from envbuilder.diagnosis.logs import diagnose_text
from envbuilder.diagnosis.privacy import anonymise
from envbuilder.diagnosis.reader import condense
from envbuilder.diagnosis.signatures import signatures

NO_ALGORITHM = "W tensorflow/core/framework/op_kernel.cc:1763] OP_REQUIRES failed at conv_ops.cc:1106 : Not found: No algorithm worked!\n"
NO_LIBRARY = "2021-01-02 03:04:05.678: W tensorflow/stream_executor/platform/default/dso_loader.cc:60] Could not load dynamic library '{}'; dlerror: not found\n"
CREATED = (
    "2023-01-02 03:04:05.678: I tensorflow/core/common_runtime/gpu/gpu_device.cc:1616] Created device /job:localhost/replica:0/task:0/"
    "device:GPU:0 with 9000 MB memory:  -> device: 0, name: NVIDIA GeForce GTX 1080 Ti, pci bus id: 0000:01:00.0, compute capability: 6.1\n"
)
PASCAL_LOG = CREATED + "2023-01-02 03:04:06.1: I cuda_dnn.cc:384] Loaded cuDNN version 91100\n" + NO_ALGORITHM
NOISE = """E0000 00:00:1.2 cuda_dnn.cc:8579] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN
I cuda_executor.cc:998] successful NUMA node read from SysFS had negative value (-1)
W py_utils.cc:38] TF-TRT Warning: Could not find TensorRT
I cpu_feature_guard.cc:210] This TensorFlow binary is optimized to use available CPU instructions
"""
TRAINED = "10/10 [====] - 1s 5ms/step - loss: 0.3\n"
SMI = """| NVIDIA-SMI 535.104.05   Driver Version: 535.104.05   CUDA Version: 12.2     |
|   0  {:<19} Off  | 00000000:00:04.0 Off |                    0 |
| N/A   44C    P0    70W / 149W |  {}MiB / 15360MiB |      0%      Default |
"""


@pytest.fixture
def doctor(cli, tmp_path):
    def call(text, *arguments, status=None):
        (tmp_path / "log").write_bytes(text.encode() if isinstance(text, str) else text)
        return cli("doctor", "--log", "log", "--json", *arguments, status=status)

    return call


def causes(result):
    return [item["cause"] for item in result.json["findings"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RTX 2080, TensorFlow 2.10.1, CUDA 11.2, cuDNN 8.1\n" + NO_ALGORITHM, "gpu-memory"),
        (PASCAL_LOG, "gpu-too-old"),
        ("RTX 3090, tensorflow-gpu 1.15, CUDA 10.0, cuDNN 7.6\nInternalError: Blas GEMM launch failed", "gpu-too-new"),
        ("TF 2.10, cuDNN 7.6.5\nUnknownError: Failed to get convolution algorithm.", "cudnn-version-mismatch"),
        (NO_LIBRARY.format("libcudart.so.11.0"), "missing-library"),
        ("I installed CUDA 12.1\n" + NO_LIBRARY.format("libcudart.so.11.0"), "cuda-version-mismatch"),
        (SMI.format("Tesla T4", 0) + NO_LIBRARY.format("libcudart.so.11.0"), "missing-library"),
        ("cuDNN 9.1\n" + NO_LIBRARY.format("cudnn64_8.dll"), "cudnn-version-mismatch"),
        (NO_LIBRARY.format("libcudart.so.11.0") + NO_LIBRARY.format("libcuda.so.1"), "no-driver"),
        ("ImportError: libcublas.so.9.0: cannot open shared object file: No such file or directory", "missing-library"),
        ("ImportError: Could not find the DLL(s) 'msvcp140_1.dll'.", "system-library"),
        ("Windows 11, tensorflow==2.15.0\nNum GPUs Available:  0", "windows-native-unsupported"),
        ("Package  Version\nnumpy    2.1.0\ntensorflow   2.10.1\n", "python-dependency"),
        ("tensorflow   2.16.2\ntensorflow-cpu   2.16.2\n", "cpu-only-package"),
        ("tensorflow  2.6.0  mkl_py39h3d85931_0\ncudatoolkit  11.3.1  h2bc3f7f_2\n", "cpu-only-package"),
        (
            "Failed to initialize NVML: Driver/library version mismatch\nfailed call to cuInit: CUDA_ERROR_NO_DEVICE",
            "driver-mismatch",
        ),
        ("显卡驱动 388.13, CUDA 10.0 の環境", "driver-too-old"),
        (
            "Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.6.0.\nDNN library is not found.",
            "cudnn-version-mismatch",
        ),
        ("libdevice not found at ./libdevice.10.bc\nUNKNOWN: JIT compilation failed.", "ptxas-or-libdevice"),
    ],
)
def test_the_cause_comes_first(doctor, text, cause):
    first = doctor(NOISE * ("Error" in text) + text, status=1).json["findings"][0]
    assert (first["cause"], first["severity"], bool(first["fix"])) == (cause, "error", True)


def test_a_symptom_is_quoted_and_its_fix_can_be_pasted(doctor):
    first, *_ = doctor(NO_ALGORITHM).json["findings"]
    assert first["evidence"] == [NO_ALGORITHM.strip()]
    assert all(
        words in first["fix"] for words in ("memory_limit", "per_process_gpu_memory_fraction", "what would settle it")
    )
    assert doctor(PASCAL_LOG).json["findings"][-1]["fix"] == "envbuilder create tf-gpu --gpu 6.1"


def test_memory_that_was_taken_before_is_named(doctor):
    assert doctor(SMI.format("Tesla T4", 15000) + NO_ALGORITHM).codes()[0] == "gpu-memory-held"


@pytest.mark.parametrize(
    "extra",
    [
        "",
        NO_LIBRARY.format("libnvinfer.so.7") + NO_LIBRARY.format("cupti64_112.dll"),
        "Could not find cuda drivers on your machine, GPU will not be used.\n",
        "Couldn't invoke ptxas --version\nRelying on driver to perform ptx compilation.\n",
        "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2GiB. The caller indicates that this is not a failure\n",
        "failed to allocate 8G from device: CUDA_ERROR_OUT_OF_MEMORY\n",
    ],
)
def test_a_healthy_log_gets_no_error(doctor, extra):
    result = doctor(NOISE + extra + CREATED + TRAINED, status=0)
    assert causes(result)[:4] == ["harmless-warning"] * 4 and "not-recognised" not in result.codes()


def test_an_unknown_failure_is_not_guessed_at(doctor):
    result = doctor(
        NOISE + CREATED + "Traceback (most recent call last):\nValueError: Shapes (1,) and (2,) are incompatible\n"
    )
    assert (result.codes()[0], result.codes("error")) == ("not-recognised", [])
    assert doctor("Dear diary").codes() == ["not-recognised"]


def test_this_machine_is_mixed_in_only_when_asked(user, driver):
    from tests.support.simulator import K80

    log = "TensorFlow 2.22.0\n" + NO_ALGORITHM
    assert user("doctor", "--json", feed=log, env=driver | K80, status=1).json["findings"][0]["cause"] == "gpu-memory"
    assert (
        "tensorflow-gpu-too-old" in user("doctor", "--json", "--here", feed=log, env=driver | K80, status=1).codes()[:3]
    )


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "gbk": lambda text: ("运行时报错如下，请问怎么解决\n" + text.replace("'lib", "‘lib").replace("0';", "0’;")).encode(
        "gbk"
    ),
    "cp1252": lambda text: ("Voilà l’erreur, très gênante\n" + text.replace("'", "’")).encode("cp1252"),
    "colours": each_line(lambda line: f"\x1b[1;31m{line[:50]}\x1b[0m{line[50:]}"),
    "markdown": each_line(lambda line: f"> > {line}"),
    "notebook": each_line(lambda line: f"[I 12:00:01.123 NotebookApp] {line}"),
    "prompt": each_line(lambda line: f"In [3]: {line}"),
    "word wrap": each_line(lambda line: textwrap.fill(line, 60)),
    "hard wrap": each_line(lambda line: "\n".join(re.findall(".{1,37}", line))),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "text", [NOISE + PASCAL_LOG, "CUDA 12.1\n" + NO_LIBRARY.format("libcudart.so.11.0"), NOISE + CREATED + TRAINED]
)
def test_as_people_paste_it(doctor, text, form):
    clean, changed = doctor(text), doctor(FORMS[form](text))
    assert (changed.codes(), changed.json["pins"], changed.status) == (clean.codes(), clean.json["pins"], clean.status)


def test_a_binary_or_empty_file_is_refused(doctor):
    assert "binary file" in doctor(bytes(range(256)) * 40, status=2).err
    assert "empty" in doctor(b"", status=2).err


@pytest.mark.parametrize("end", ["\n", "\r", " "])
def test_a_long_log_is_condensed_without_losing_its_middle(catalog, end):
    filler = "".join(f"{step}/9999 [==>....] - ETA: 3s - loss: 0.{step}{end}" for step in range(9999)) * 20
    stream = io.BytesIO((filler + PASCAL_LOG + filler).encode())
    tracemalloc.start()
    text = condense(stream, "log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(text) < 1_200_000 and peak < 16e6
    assert diagnose_text(text, catalog).findings[0].cause == "gpu-too-old"


@pytest.mark.slow
def test_a_gigabyte_on_one_line_streams():
    writer = "import sys\nfor n in range(1000): sys.stdout.write(f'step {n} ok; ' .ljust(20) * 50000 + 'CUDA_ERROR_LAUNCH_TIMEOUT ' * (n == 700))"
    source = subprocess.Popen([sys.executable, "-c", writer], stdout=subprocess.PIPE)
    measured = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    command = [sys.executable, "-c", measured, sys.executable, "-m", "envbuilder", "doctor", "--log", "-"]
    output = subprocess.run(command, stdin=source.stdout, capture_output=True, text=True, check=True).stdout
    assert "log-watchdog" in output and int(output.split()[-1]) < 200_000


def test_a_report_has_no_names_or_tokens(cli, tmp_path):
    private = "alice@lab-box7:~$ HF_TOKEN=hf_abcdefghijklmnopqrstu python /home/alice/x.py https://bob:pw@example.org/ "
    (tmp_path / "log").write_text(
        "No algorithm worked " + private + r"C:\Users\Carol Smith\x.py CUDA_ERROR_LAUNCH_TIMEOUT"
    )
    cli("doctor", "--log", "log", "--report", "report.md", status=1)
    report = (tmp_path / "report.md").read_text()
    assert "No algorithm worked" in report and "example.org" in report
    assert not re.search("alice|lab-box7|hf_abc|bob|pw@|Carol|Smith", report)
    cli("doctor", "--log", "log", "--report", "log", status=2)


def test_signatures_are_well_formed():
    by_code = {signature.code: signature for signature in signatures()}
    assert len(by_code) == len(signatures())
    for signature in signatures():
        assert set(signature.also) <= set(by_code)
        assert signature.is_harmless or (signature.weight and signature.fix != "none needed")


@pytest.mark.parametrize(
    ("name", "capability"), [("Tesla V100-SXM2...", "7.0"), ("NVIDIA GeForce ...", None), ("NVIDIA RTX A4000", "8.6")]
)
def test_a_machine_from_nvidia_smi(cli, tmp_path, name, capability):
    (tmp_path / "smi").write_bytes(SMI.format(name, 0).encode("utf-16"))
    result = cli("detect", "--from", "smi", "--json")
    assert (result.json["driver"], result.json["max_cuda"]) == ("535.104.05", "12.2")
    assert [(gpu["compute_capability"], gpu["memory_mib"]) for gpu in result.json["gpus"]] == [(capability, 15360)]
    assert result.codes() == ([] if capability else ["gpu-unidentified"])
    cli("plan", "--from", "smi", status=0 if capability else 2)
    assert cli("plan", "--from", "smi", "--gpu", "8.6", "--json").json["pins"]["tensorflow"] == "2.22.0"


def test_kubernetes_nodes(cli, tmp_path):
    def node(**labels):
        return {"metadata": {"labels": {f"nvidia.com/{key.replace('_', '.')}": value for key, value in labels.items()}}}

    old = node(
        gpu_product="Tesla-K80", gpu_count="2", cuda_driver_major="470", cuda_driver_minor="82", cuda_driver_rev="01"
    )
    mig = node(
        gpu_product="NVIDIA-H100-80GB-HBM3-MIG-1g.10gb",
        gpu_compute_major="9",
        gpu_compute_minor="0",
        **{"cuda_driver-version_full": "580.65.06"},
    )
    mixed = {"metadata": {"labels": {"nvidia.com/mig-1g.5gb.product": "A100-SXM4-40GB-MIG-1g.5gb"}}}
    (tmp_path / "nodes").write_text(json.dumps({"kind": "List", "items": [node(), *[old] * 40, mig, mixed]}))
    machines = cli("detect", "--from", "nodes", "--json", "--save").json["machines"]
    found = [(machine["driver"], machine["gpus"][0]["compute_capability"]) for machine in machines.values()]
    assert found == [("470.82.01", "3.7"), ("580.65.06", "9.0"), (None, "8.0")]
    assert (tmp_path / "envbuilder.toml").read_text().count("[targets.") == 3
    assert len(cli("plan", "--from", "nodes", "--json").json["groups"]) == 2


def test_shared_listings(cli, shared):
    for name, expected in json.loads((shared / "cases" / "smi" / "expected.json").read_text()).items():
        found = cli(
            "detect", "--from", shared / "cases" / "smi" / name, "--json", status=int(bool(expected["error"]))
        ).json
        gpus = [{key: gpu[key] for key in ("name", "compute_capability", "memory_mib")} for gpu in found["gpus"]]
        assert (found["driver"], found["max_cuda"], gpus) == (
            expected["driver"],
            expected["max_cuda"],
            expected["gpus"],
        ), name
        assert expected["error"] in [None, *(item["cause"] for item in found["findings"])]


def test_shared_founding_problems(doctor, shared):
    sections = (shared / "cases" / "founding.md").read_text(encoding="utf-8").split("\n## ")[1:]
    first, second, third, fourth, fifth = (
        doctor(re.split("Causes?[:,]|Two causes|Never answered", text)[0]) for text in sections
    )
    assert causes(first)[0] == "gpu-memory"
    assert causes(second)[:2] == ["gpu-memory", "gpu-too-new"] and {"packages-overlap", "rebuild"} <= set(
        second.codes()
    )
    assert causes(third)[0] == "no-device-visible" and "cuda-version-mismatch" not in causes(third)
    assert causes(fourth)[:2] == ["cpu-only-package", "cudnn-version-mismatch"]
    assert causes(fifth)[:2] == ["gpu-memory", "watchdog-timeout"]
    assert doctor(sections[2].partition("no error:")[2], status=0).codes("error") == []


def test_shared_reports(catalog, shared):
    labels = {"os": "OS", "gpu": "GPU", "compute_capability": "Compute capability", "driver": "Driver version"}
    labels |= {
        "tf": "TensorFlow version",
        "tf_source": "Installed from",
        "cuda": "CUDA version",
        "cudnn": "cuDNN version",
    }
    right = []
    for report in map(json.loads, (shared / "cases" / "reports.jsonl").read_text(encoding="utf-8").splitlines()):
        text = "".join(f"{label}: {report[key]}\n" for key, label in labels.items() if report[key]) + report["log"]
        findings = diagnose_text(text, catalog).findings
        assert not (report["worked"] and any(item.severity == "error" for item in findings)), report["id"]
        if report["log"] and report["cause"]:
            right.append(findings[0].cause in [report["cause"], *report.get("also", [])])
    assert sum(right) >= 0.9 * len(right) > 0


@pytest.mark.parametrize("place", [0, 0.5, 1])
@pytest.mark.parametrize(
    "damage", [b"\0" * 4097, b"\0" * 700_001, b"\x81\x8d\xe2\x94"], ids=["hole", "large hole", "cut"]
)
def test_a_log_that_a_crash_damaged(doctor, place, damage):
    lines = ("Epoch 1/9 \u2501\u2501\n" * 40 + NO_LIBRARY.format("libcudnn.so.8")).encode().splitlines(keepends=True)
    lines.insert(round(place * len(lines)), damage)
    assert doctor(b"".join(lines)).json["findings"][0]["cause"] == "missing-library"


@pytest.mark.parametrize("name", ["nvidia", "cuda", "tensorflow"])
def test_a_report_keeps_the_software_that_a_user_is_named_after(name):
    kept = "site-packages/nvidia/cudnn, tensorflow/cuda and nvidia-smi"
    assert anonymise(f"/home/{name}/lib/{kept}") == f"/home/USER/lib/{kept}"


@pytest.mark.parametrize(
    "saved",
    [
        "name, driver_version, memory.total [MiB], compute_cap\nA9 Custom, 535.54, 40960 MiB, 8.0",
        "name;driver_version;memory.total [MiB];compute_cap;;\nA9 Custom;535,54;40960 MiB;8;;\n;;;;;",
        "name\tdriver_version\tmemory.total [MiB]\tcompute_cap\nA9 Custom\t535.54\t40960 MiB\t8.0",
        '"name"," driver_version"," memory.total [MiB]"," compute_cap"\n"A9 Custom"," 535.54"," 40960 MiB"," 8.0"',
        "Our GPUs\nName,Driver Version,MEMORY.TOTAL [MIB],Compute_Cap\n\nA9 Custom,535.54,40960 MiB,8",
    ],
)
def test_nvidia_smis_csv_as_a_spreadsheet_saves_it(cli, tmp_path, saved):
    (tmp_path / "gpus.csv").write_text(saved)
    found = cli("detect", "--from", "gpus.csv", "--json").json
    (gpu,) = found["gpus"]
    assert (found["driver"], gpu["name"], gpu["compute_capability"], gpu["memory_mib"]) == (
        "535.54",
        "A9 Custom",
        "8.0",
        40960,
    )


@pytest.mark.parametrize("header", ["name, serial", "vbios_version, name", "gpu_name, clocks.max.sm [MHz]"])
def test_nvidia_smis_csv_gives_every_gpu_whatever_else_was_queried(cli, tmp_path, header):
    row = "123, {}" if header.endswith("name") else "{}, 123"
    (tmp_path / "gpus.csv").write_text("\n".join([header, row.format("Tesla T4"), row.format("Tesla K80")]))
    gpus = cli("detect", "--from", "gpus.csv", "--json").json["gpus"]
    assert [gpu["name"] for gpu in gpus] == ["Tesla T4", "Tesla K80"]
