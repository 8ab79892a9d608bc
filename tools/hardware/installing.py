"""Part 3, second half: `envbuilder create` the planned stack in a temporary project and home."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from envbuilder.model import errors
from envbuilder.model.documents import Json
from envbuilder.model.stack import PartialStack
from envbuilder.model.steps import Step
from envbuilder.system import files, processes
from envbuilder.system.progress import human_size
from tools.hardware.children import ROOT
from tools.hardware.parts import Part, check, skip

_NAME = "tf-gpu"
_DEPENDENCIES = ("click", "rattler", "uv", "yaml")
# The errors that come of where the test is run, and say nothing against envbuilder.
_NOT_INSTALLABLE = {
    errors.NetworkError.code,
    errors.UntrustedCertificateError.code,
    errors.LoginRefusedError.code,
    errors.NotCachedError.code,
    errors.DiskFullError.code,
    errors.NoStackError.code,
    errors.UnsupportedError.code,
    errors.WrongHostError.code,
}


def skipped(why: str) -> Part:
    return Part([skip("create", why)], {})


def examine() -> Part:
    """Lock, say how much is to be downloaded, install and verify. Nothing is left behind but in ENVBUILDER_CACHE."""
    if not all(importlib.util.find_spec(name) for name in _DEPENDENCIES):
        return skipped("this Python lacks envbuilder's dependencies")
    folder = Path(tempfile.mkdtemp(prefix="envbuilder-hardware-"))
    try:
        (folder / "project").mkdir()
        (folder / "project" / "envbuilder.toml").touch()
        locked = _envbuilder("lock", folder)
        if "error" in locked:
            return _stopped("lock", locked)
        size = human_size(_download_size(folder / "project"))
        print(f"    downloading up to {size} into {folder}, which is then deleted; --no-install skips this", flush=True)
        created = _envbuilder("create", folder)
    finally:
        files.remove_tree(folder)
    if "error" in created:
        return _stopped("create", created)
    findings = [{"code": item["code"], "severity": item["severity"]} for item in created["findings"]]
    return Part(list(checks_of(created)), {"pins": created["pins"], "findings": findings})


def _envbuilder(command: str, folder: Path) -> Json:
    """Run a command with its progress on our terminal, and return its JSON."""
    variables = os.environ | {"ENVBUILDER_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT)}
    arguments = [sys.executable, "-m", "envbuilder", command, _NAME, "--json"]
    child = processes.start(arguments, stdout=subprocess.PIPE, env=variables, cwd=folder / "project")
    try:
        output, _ = child.communicate()
    finally:
        processes.stop(child)
    try:
        document: Json = json.loads(output)
    except ValueError:
        return {"error": "no JSON", "code": processes.describe_exit(child.returncode)}
    return document


def _download_size(project: Path) -> int:
    from envbuilder.locking.lockfile import Lock  # which a bare Python need not be able to import

    locks = [Lock(path.read_text(encoding="utf-8"), path) for path in project.glob("locks/**/conda-lock.yml")]
    return sum(package.size for lock in locks for package in lock.packages)


def _stopped(command: str, document: Json) -> Part:
    """Report an error by its code alone, since its words may name a registry. The user has seen them already."""
    detail = f"`envbuilder {command}` stopped: {document['code']}"
    return skipped(detail) if document["code"] in _NOT_INSTALLABLE else Part([check("create", False, detail)], {})


def checks_of(created: Json) -> Iterator[Step]:
    """Yield the steps that `create` took, and then whether it verified the GPU."""
    for step in map(Step.from_json, created["steps"]):
        yield step._replace(name=f"create: {step.name}")
    codes = [item["code"] for item in created["findings"] if item["severity"] != "note"]
    has_error = any(item["severity"] == "error" for item in created["findings"])
    if created["gpu_verified"] and not has_error:
        yield check("create", True, f"{PartialStack.from_pins(created['pins'], None).title} passed on the GPU")
    elif "gpu-busy" in codes and not has_error:
        yield skip("create", "every GPU is busy")
    else:
        yield check("create", False, f"the GPU was not verified: {', '.join(codes)}")
