"""`check`: judge a combination, or the one that a file would install."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envbuilder.catalog.loader import load
from envbuilder.catalog.model import Catalog, satisfies
from envbuilder.errors import InputError
from envbuilder.findings import Finding, finding, verdict, worst_first
from envbuilder.machine.model import Machine
from envbuilder.selection.candidates import parse_python, parse_source, side_pins
from envbuilder.selection.identify import identify
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack, allowed_wheels, find_build
from envbuilder.textio import read_text
from envbuilder.versions import numbers, parse_cuda, parse_cudnn, show
from envbuilder.workflows.site import Site


class Verdict(NamedTuple):
    stack: Stack
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        return verdict(self.findings)

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "pins": self.stack.pins(), "findings": [f.to_json() for f in self.findings]}


def parse_stack(tf: str | None, cuda: str | None, cudnn: str | None, python: str | None, source: str | None) -> Stack:
    from packaging.version import InvalidVersion, Version

    try:
        version = (
            None if tf is None else str(Version(tf.strip().removeprefix("==").removesuffix(".x").removesuffix(".*")))
        )
    except InvalidVersion:
        raise InputError(f"{tf!r} is not a TensorFlow version", hint="write it like 2.10 or 2.10.1") from None
    return Stack(
        version,
        None if python is None else parse_python(python),
        None if cuda is None else parse_cuda(cuda),
        None if cudnn is None else parse_cudnn(cudnn),
        None if source is None else "custom" if source.lower() in ("source", "custom") else parse_source(source),
    )


def _findings(machines: Iterable[Machine], stack: Stack, catalog: Catalog) -> Iterator[Finding]:
    for machine in machines:
        yield from (item for item in machine.findings if item.severity != "note")
        yield from judge(machine._replace(gpus=machine.gpus or machine.hidden_gpus), stack, catalog)
        if not (machine.gpus or machine.hidden_gpus):
            yield finding("gpu-not-checked", "note", "no GPU was given or found, so none was checked", "give --gpu")


def check_stack(site: Site, stack: Stack) -> Verdict:
    if not (stack.tensorflow or stack.cuda or stack.cudnn):
        raise InputError("there is nothing to check", hint="give a file, or at least one of --tf, --cuda and --cudnn")
    return Verdict(stack, worst_first(_findings(site.shown.values(), stack, load())))


def check_file(site: Site, path: Path, besides: Stack) -> Verdict:
    """Without a GPU here or in the arguments, one of our locks is judged for the targets that it records."""
    text, catalog, machines = read_text(path), load(), list(site.shown.values())
    if re.search(r"(?m)^metadata:", text):
        from envbuilder.locking.lockfile import Lock

        lock = Lock(text, path, machines[0].platform)
        if not site.described and not machines[0].has_hardware:
            machines = list(lock.targets.values()) or [Machine(os="windows" if lock.platform == "win-64" else "linux")]
        stack = identify([(p.manager, p.name, p.version, p.build) for p in lock.packages])._replace(
            activated=lock.is_ours
        )
        stack = stack._replace(cuda=lock.stack.cuda)
        message = f"the lock is for {lock.platform}, not for this machine's system"
        other = any(machine.os and machine.platform != lock.platform for machine in machines)
        extra = [finding("lock-unsuited", "error", message, "envbuilder lock --add-target")] if other else []
    else:
        stack, extra = _declared_stack(path, text, machines[0].platform, catalog)
    stack = stack._replace(**{key: value for key, value in besides._asdict().items() if value})
    if not (stack.tensorflow or stack.cuda or stack.cudnn):
        raise InputError("names no TensorFlow, CUDA or cuDNN", where=str(path))
    return Verdict(stack, worst_first([*extra, *_findings(machines, stack, catalog)]))


def _declared_stack(path: Path, text: str, platform: str, catalog: Catalog) -> tuple[Stack, list[Finding]]:
    """What a solver would make of the file today: the newest release within each range."""
    from envbuilder.project.foreign import read_foreign
    from envbuilder.project.requirements import TENSORFLOW

    if re.search(r"(?m)^@EXPLICIT", text):
        rows = re.findall(r"(?m)/([^/\s]+)-([^-/\s]+)-([^-/\s]+)\.(?:conda|tar\.bz2)\b", text)
        return identify([("conda", name, version, build) for name, version, build in rows]), []
    foreign = read_foreign(path, text, path.parent)
    asked = [
        (manager, e) for manager in ("conda", "pip") for e in getattr(foreign, manager) if _applies(e.text, platform)
    ]
    python = next((numbers(e.specifier.lstrip("="))[:2] for _, e in asked if e.name == "python"), ())
    listed = []
    for manager, extra in asked:
        known = [x.version for x in catalog.libraries if x.package == extra.name]
        if re.fullmatch(TENSORFLOW, extra.name):
            builds = [b for b in catalog.builds if b.platform == platform and b.source == "pypi"]
            releases = [(v, pythons) for b in builds for v, pythons in reversed(b.patches.items())]
            if extra.name == "tensorflow-gpu" and manager == "pip":
                releases = [release for release in releases if numbers(release[0]) < (2, 12)]
            known = [v for v, pythons in releases if show(python) in pythons] + [v for v, _ in releases]
        exact = re.fullmatch(r"==([\w.+]+?)(\.\*)?", extra.specifier) or re.search(
            r"/[\w.]+-(\d[\w.]*)-[^/]*\.whl", extra.text
        )
        ranged = (
            None if exact and "*" not in exact[0] else next((v for v in known if satisfies(v, extra.specifier)), None)
        )
        build = re.search(r"[= ](cpu|mkl|eigen)", extra.text)
        listed.append((manager, extra.name, ranged or (exact[1] if exact else ""), build[1] if build else ""))
    stack = identify(listed)
    build_entry = find_build(catalog, stack, platform)
    if not build_entry or stack.source != "pypi":
        return stack, []
    if any("and-cuda" in extra.text for _, extra in asked) and build_entry.recipe == "wheels":
        cudnn, cublas = (allowed_wheels(catalog, build_entry, kind)[:1] for kind in ("cudnn", "cublas"))
        stack = stack._replace(cudnn=stack.cudnn or (numbers(cudnn[0].version) if cudnn else None))
        stack = stack._replace(cuda=stack.cuda or (cublas[0].cuda if cublas else None))
    pinned = dict(stack.packages)
    newest = stack._replace(python=stack.python or numbers(build_entry.patches[build_entry.version][-1]))
    return stack, [
        finding(
            "dependency-unpinned",
            "warning",
            f"nothing here ensures {pin['require']}: {pin['why']}",
            f"add {pin['require']}",
        )
        for pin in side_pins(catalog, build_entry, newest, {extra.name: extra.specifier for _, extra in asked})
        if pin.get("fatal") and pin["require"].partition("<")[0] not in pinned
    ]


def _applies(requirement: str, platform: str) -> bool:
    """Whether a requirement's marker, if it has one, admits the platform."""
    marker = requirement.partition(";")[2]
    if not re.search(r"sys_platform|platform_system|os_name", marker):
        return True
    from packaging.markers import Marker

    values = ("win32", "Windows", "nt") if platform == "win-64" else ("linux", "Linux", "posix")
    try:
        return Marker(marker).evaluate(dict(zip(("sys_platform", "platform_system", "os_name"), values, strict=True)))
    except ValueError:
        return True
