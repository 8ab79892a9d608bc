"""What a selection does not say by itself: what would give a better stack, and why nothing fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.machine import drivers
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, errors_in, finding, verdict
from envbuilder.model.versions import Driver, numbers, show
from envbuilder.selection.candidates import Constraints, releases
from envbuilder.selection.choose import Attempt, Selection, attempt, select
from envbuilder.selection.release_rules import WSL_STEPS
from envbuilder.selection.rules import judge
from envbuilder.selection.stack import Stack


def oldest_driver(machine: Machine, stack: Stack, catalog: Catalog) -> Driver | None:
    """The first driver on which the rules let this stack run on this machine's GPUs."""
    floor = drivers.floor(stack.cuda or (0,), machine.os)
    if floor is None:
        return None
    for driver in [floor, *(first for _, first, _ in drivers.cuda_releases(machine.os) if first > floor)]:
        if not errors_in(judge(machine._replace(driver=driver, max_cuda=None, probed=False), stack, catalog)):
            return driver
    return None


def _any_driver(machines: Sequence[Machine]) -> list[Machine]:
    return [machine._replace(driver=None, max_cuda=None) for machine in machines]


def _needed(machines: Sequence[Machine], stack: Stack, catalog: Catalog) -> Driver | None:
    return max(filter(None, (oldest_driver(machine, stack, catalog) for machine in machines)), default=None)


def _unlock(machines: Sequence[Machine], loser: Attempt, catalog: Catalog) -> str:
    """What would let a losing build win."""
    blockers = errors_in(loser.findings) or [item for item in loser.findings if item.severity == "warning"]
    if any(item.cause == "driver-too-old" for item in blockers):
        partial = loser.stack._replace(cuda=loser.build.cuda if loser.build.source == "conda" else None, cudnn=None)
        free = attempt(_any_driver(machines), loser.build, partial, Constraints(), catalog)
        if free.candidate and (driver := _needed(machines, free.stack, catalog)):
            return f"driver {driver} or later would give {loser.stack.tensorflow}"
        return "no driver would help"
    if any(item.code == "windows-after-2.10" for item in blockers):
        return "needs WSL2"
    if not errors_in(loser.findings):
        return f"--tf {show(loser.build.minor)} chooses it all the same"
    return "" if any(item.cause.startswith("gpu-too") for item in blockers) else blockers[0].fix


def losses(machines: Sequence[Machine], losers: Sequence[Attempt], catalog: Catalog) -> Iterator[dict[str, str]]:
    for loser in losers:
        # No driver mends a GPU that the build has no code for, so that reason goes first.
        reasons = [item for item in loser.findings if item.severity != "note"]
        first = min(reasons, key=lambda item: (item.severity, not item.cause.startswith("gpu-too")), default=None)
        yield {
            "build": str(loser.build),
            "tensorflow": loser.stack.tensorflow or "",
            "code": first.code if first else "",
            "reason": first.message if first else "it is only documented; a build that we scanned is preferred",
            "unlock": _unlock(machines, loser, catalog),
        }


def advise(
    machines: Sequence[Machine], wanted: Constraints, selection: Selection, catalog: Catalog
) -> Iterator[Finding]:
    best = selection.best
    if any(item.cause == "driver-too-old" for loser in selection.losers for item in errors_in(loser.findings)):
        better = select(_any_driver(machines), wanted, catalog).best
        if better and (not best or better.rank < best.rank) and (driver := _needed(machines, better.stack, catalog)):
            last = min(filter(None, map(drivers.last_driver, machines)), default=None)
            fix = f"update the driver to {driver} or later" + (f", but not past branch {last}" if last else "")
            message = f"driver {driver} or later would give TensorFlow {better.stack.tensorflow}"
            yield finding("newer-driver-gives-more", "note", message, fix)
    if machines[0].os == "windows":
        yield from _wsl([machine._replace(os="wsl") for machine in machines], wanted, best, catalog)
    if best and wanted.source != "pypi" and (verdict(best.findings) == "risky" or best.build.source == "conda"):
        for build, partial in releases(catalog, wanted._replace(source="conda"), machines[0].platform)[:1]:
            other = attempt(machines, build, partial, wanted, catalog)
            if other.candidate and verdict(other.findings) == "ok" and build != best.build:
                gain = "has native code for this GPU" if verdict(best.findings) == "risky" else "is newer"
                fix = f"envbuilder create --source conda --tf {show(build.minor)}"
                yield finding("conda-alternative", "note", f"{build} {gain} ({build.grade})", fix, build.evidence)


def _wsl(machines: list[Machine], wanted: Constraints, best: Attempt | None, catalog: Catalog) -> Iterator[Finding]:
    # WSL2 passes through only Pascal and later GPUs.
    if any((gpu.capability or (9,)) < (6, 0) for machine in machines for gpu in machine.gpus):
        message = "native Windows stops at TensorFlow 2.10, and WSL2 needs a Pascal GPU or later"
        yield finding("wsl-gives-more", "note", message, "newer releases on this GPU need Linux itself")
        return
    now, later = (select(group, wanted, catalog).best for group in (machines, _any_driver(machines)))
    if later and (not best or numbers(later.stack.tensorflow or "") > numbers(best.stack.tensorflow or "")):
        message = "native Windows stops at TensorFlow 2.10; WSL2 would give "
        if now and now.rank <= later.rank:
            message += f"{now.stack.tensorflow} on this GPU"
        else:
            message += f"{now.stack.tensorflow} on this GPU, and " if now else ""
            message += f"{later.stack.tensorflow} with driver {_needed(machines, later.stack, catalog)} or later"
        yield finding("wsl-gives-more", "note", message, WSL_STEPS)


def refusal(machines: Sequence[Machine], wanted: Constraints, selection: Selection, catalog: Catalog) -> list[Finding]:
    """One error that names the obstacle and the way round it, then the advice."""
    advice = list(advise(machines, wanted, selection, catalog))
    said = {item.code: item for item in advice}
    if not selection.losers:
        known = [b.minor for b in catalog.builds if b.code and b.platform == machines[0].platform]
        what = f"TensorFlow {wanted.tensorflow or 'at all'}" + (f" from {wanted.source}" if wanted.source else "")
        message = f"the catalogue has no GPU build of {what} for {machines[0].platform}"
        fix = f"choose a release from {show(min(known))} to {show(max(known))}, or run `envbuilder catalog update`"
        return [finding("no-such-release", "error", message, fix), *advice]
    if way := said.get("newer-driver-gives-more"):
        message = f"no installable stack runs on this driver; {way.message}"
        reasons = [f.message for one in selection.losers if one.build.minor >= (1, 13) for f in errors_in(one.findings)]
        return [finding("no-stack-for-driver", "error", message, way.fix, *reasons[-1:]), *advice]
    # The obstacle worth naming is that of the build that came closest.
    with_code = [one for one in selection.losers if one.build.code] or selection.losers
    installable = [one for one in with_code if one.build.minor >= (1, 13)] or with_code
    obstacle = errors_in(min(installable, key=lambda one: len(errors_in(one.findings))).findings)[0]
    return [obstacle._replace(fix=_way_out(machines, wanted, catalog, said) or obstacle.fix), *advice]


def _way_out(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog, said: dict[str, Finding]) -> str:
    for flag, looser in (
        ("the extra packages' versions", wanted._replace(packages=())),
        ("--python", wanted._replace(python=None)),
        ("--tf", wanted._replace(tensorflow="")),
        ("--source", wanted._replace(source=None)),
        ("the constraints", Constraints()),
    ):
        if looser != wanted and (best := select(machines, looser, catalog).best):
            return f"without {flag}, envbuilder chooses {best.stack}"
    for machine in machines:
        for capability in sorted({gpu.capability for gpu in machine.gpus if gpu.capability}):
            rest = {index: gpu for index, gpu in enumerate(machine.gpus) if gpu.capability != capability}
            group = [other._replace(gpus=tuple(rest.values())) if other is machine else other for other in machines]
            if rest and (best := select(group, wanted, catalog).best):
                culprit = next(gpu for gpu in machine.gpus if gpu.capability == capability)
                how = f"CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={','.join(map(str, rest))}"
                how = how if machine.probed else f"{how} on that machine, and drop it from the description"
                return f"the {culprit} is in the way; to get TensorFlow {best.stack.tensorflow}, leave it out: {how}"
    if (wsl := said.get("wsl-gives-more")) and wsl.fix == WSL_STEPS:
        return f"use WSL2: {WSL_STEPS}"
    if not any(machine.os == "macos" or machine.arch not in (None, "x86_64") for machine in machines):
        hardware = [Machine(machine.os, machine.gpus) for machine in machines]
        if not select(hardware, Constraints(), catalog).best:
            return "no installable TensorFlow has code for this GPU; use another GPU, or tensorflow-cpu"
    return ""
