"""One small, valid file of each format that envbuilder reads."""

import json

from envbuilder.locking.facts import LockFacts
from envbuilder.locking.lockfile import render_lock
from envbuilder.locking.packages import LocalPackage, LockedPackage
from envbuilder.model.stack import PartialStack

MANIFEST = """version = 1
# café
[environments.tf-gpu]
tensorflow = "2.10"
python = "3.10"
pip = ["pandas>=2", "-e ."]
conda = ["ffmpeg"]
variables = { A = "1" }

[targets.old]
gpus = ["Tesla K80"]
driver = "470.10"
os = "linux"
"""
ENVIRONMENT = "name: x\nchannels: [bioconda]\ndependencies:\n  - python=3.8\n  - cudnn=7.6=h1\n  - pip:\n    - pandas==1.5\nvariables: {A: b}\n"
REQUIREMENTS = "# mine\ntensorflow-gpu==1.15 \\\n  --hash=sha256:ab\n-e ./lib[x]\nsix; os_name == 'nt'\n--pre\n"
MACHINE = json.dumps(
    {"driver": "470.10", "os": "linux", "gpus": [{"name": "K80", "compute_capability": "3.7", "memory_mib": 1}]},
    indent=1,
)
NODES = json.dumps(
    {
        "kind": "List",
        "items": [{"metadata": {"labels": {"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.count": "2"}}}],
    }
)
PACKAGES = [
    LockedPackage(
        "conda",
        "python",
        "3.10.1",
        "https://example.org/c/linux-64/python-3.10.1-h0.conda",
        "a" * 64,
        "b" * 32,
        ("libc >=1",),
    ),
    LockedPackage("pip", "tensorflow", "2.10.1", "https://example.org/tensorflow-2.10.1-py3-none-any.whl", "c" * 64),
]
FACTS = LockFacts(
    inputs="x",
    stack=PartialStack("2.10.1", (3, 10), (11, 2), (8, 1), "pypi"),
    target_tables={"a": {"gpus": ["3.7"]}},
    local=[LocalPackage("a", ".", editable=True)],
)
LOCK = render_lock(PACKAGES, "linux-64", ["c"], FACTS)
