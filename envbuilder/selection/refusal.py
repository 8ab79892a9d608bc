"""Say why no stack fits, and what the way out is."""

from collections.abc import Sequence

from envbuilder.catalog.model import Catalog
from envbuilder.cuda.driver_rules import WSL_STEPS
from envbuilder.frameworks.patches import last_patch_of, update_command
from envbuilder.frameworks.support import support_of
from envbuilder.frameworks.tensorflow.releases import is_before_registries
from envbuilder.machine.model import Machine
from envbuilder.model.findings import Finding, errors_in, finding
from envbuilder.model.kinds import CPU_VARIANT, FLAGS, TITLES, Framework, Platform
from envbuilder.model.specifiers import lowest_named, pinned_series, satisfies
from envbuilder.model.versions import numbers, show
from envbuilder.selection.advice import advise
from envbuilder.selection.candidates import matching_releases
from envbuilder.selection.choose import Attempt, Selection, select
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.nearest import nearest_way_out
from envbuilder.selection.wishes import Wish


def explain_refusal(
    machines: Sequence[Machine], wanted: Constraints, selection: Selection, catalog: Catalog
) -> list[Finding]:
    """Return one error that names the obstacle and the way round it, and then the advice. It is for one framework."""
    advice = list(advise(machines, wanted, selection, catalog))
    advice_by_code = {item.code: item for item in advice}
    nearest = nearest_way_out(machines, wanted, selection.losers, catalog)
    if not selection.losers:
        error = _no_such_release(machines[0].platform, wanted, catalog)
    elif newer_driver := advice_by_code.get("newer-driver-gives-more"):
        error = _driver_too_old(selection.losers, newer_driver)
        if nearest:
            error = error._replace(fix=f"{error.fix}\nwith this driver, {nearest}")
    else:
        obstacle = _nearest_obstacle(selection.losers)
        same_release = _fewer_gpus(machines, wanted, catalog) or _through_wsl(advice_by_code.get("wsl-gives-more"))
        if nearest:
            way_out = f"{nearest}\nor {same_release}" if same_release else nearest
        else:
            looser = looser_constraints(machines, wanted, catalog)
            way_out = looser or same_release or _other_hardware(machines, wanted, catalog) or ""
        is_own_fix_best = not way_out or obstacle.code in ("nvcc-unavailable", "platform-without-gpu-build")
        error = obstacle if is_own_fix_best else obstacle._replace(fix=way_out)
    if on_index := advice_by_code.get("index-gives-more"):
        error = error._replace(fix=f"{on_index.message}: {on_index.fix}\nor {error.fix}")
        advice.remove(on_index)
    if wanted.as_of and select(machines, wanted._replace(as_of=""), catalog).best:
        error = error._replace(message=f"{error.message}; later releases are hidden by the date, {wanted.as_of}")
    return [error, *advice]


def _no_such_release(platform: Platform, wanted: Constraints, catalog: Catalog) -> Finding:
    framework = wanted.frameworks_on(platform)[0]
    wish = wanted.wish_for(framework, platform)
    title = TITLES[framework]
    if wish.variant == CPU_VARIANT:
        message = f"the only framework, {title}, is asked for without GPU code, and the target has a GPU"
        return finding("no-such-release", "error", message, "to do without the GPU, make a CPU target: --gpu none")
    any_cuda = wanted.for_only([framework], platform)._replace(cuda_major=None)
    if matching_releases(catalog, any_cuda, platform):
        asked = wanted.for_only([framework], platform).cuda_major
        message = f"the project's packages ask for CUDA {asked}, and no {title}{wish.releases} is built for that"
        fix = f"leave the choice to envbuilder: name jax without [cuda{asked}], and no plugin of it"
        return finding("package-conflict", "error", message, fix)
    variant = f" as {wish.variant}" if wish.variant else ""
    source = f" from {wanted.source}" if wanted.source else ""
    message = f"the catalogue has no GPU build of {title} {wish.releases or 'at all'}{variant}{source} for {platform}"
    return finding("no-such-release", "error", message, _way_to_a_release(framework, platform, wanted, catalog))


def _way_to_a_release(framework: Framework, platform: Platform, wanted: Constraints, catalog: Catalog) -> str:
    """Name the releases that can be had, and the command that scans the wanted one if it may be new."""
    wish = wanted.wish_for(framework, platform)
    if wish.variant:
        return _way_to_a_variant(framework, wish, platform, catalog)
    builds = [build for build in support_of(framework).builds_for(catalog, platform, "") if build.code]
    if wanted.source == "conda" and all(build.source != "conda" for build in catalog.of(framework).builds):
        return f"envbuilder chooses {TITLES[framework]} from PyPI only; leave out --source"
    known = [build.minor for build in builds]
    choose = f"choose a release from {show(min(known))} to {show(max(known))}"
    named = pinned_series(wish.releases) or lowest_named(wish.releases) or ""
    if wanted.source == "conda" or len(numbers(named)) < 2:
        return f"{choose}, or run `envbuilder catalog update`"
    oldest = min((build.version for build in builds), key=numbers)
    if numbers(named) < numbers(oldest) and min(builds[-1].patches, key=numbers) == oldest:
        return f"envbuilder covers {oldest} to {show(max(known))}; the nearest is {FLAGS[framework]} {oldest}"
    last, scanning = last_patch_of(catalog, named, builds[0].platform, framework), update_command(named, framework)
    if not last:
        return f"if it has come out since {catalog.date}, {scanning} scans it; or {choose}"
    if numbers(named) > numbers(last.version):
        choose = f"use {last.version}, the last patch of {show(last.minor)} as of {catalog.date}"
        return f"{choose}; if there is a later one, {scanning} scans it"
    return f"use {last.version}, the last patch of {show(last.minor)}; or {choose}"


def _way_to_a_variant(framework: Framework, wish: Wish, platform: Platform, catalog: Catalog) -> str:
    builds = [build for build in catalog.of(framework).builds if build.platform == platform and build.variant]
    of_release = [build for build in builds if not wish.releases or satisfies(build.version, wish.releases)]
    if variants := sorted({build.variant for build in of_release}):
        return f"choose among {', '.join(variants)}, or leave the variant to envbuilder"
    return "leave the variant to envbuilder, or choose another release"


def _installable(losers: list[Attempt]) -> list[Attempt]:
    return [loser for loser in losers if not is_before_registries(loser.build)]


def _driver_too_old(losers: list[Attempt], newer_driver: Finding) -> Finding:
    errors = [item for loser in _installable(losers) for item in errors_in(loser.findings)]
    reasons = [item.message for item in errors if item.cause == "driver-too-old"]
    of_oldest_release = reasons[-1] if reasons else ""
    message = f"no installable stack runs on this driver; {newer_driver.message}"
    return finding("no-stack-for-driver", "error", message, newer_driver.fix, of_oldest_release)


def _nearest_obstacle(losers: list[Attempt]) -> Finding:
    """Return the first error of the release that came closest."""
    with_code = [loser for loser in losers if loser.build.code] or losers
    closest = min(_installable(with_code) or with_code, key=lambda loser: len(errors_in(loser.findings)))
    obstacle = errors_in(closest.findings)[0]
    return _with_other_party(obstacle, closest, with_code) if obstacle.code == "package-conflict" else obstacle


def _with_other_party(conflict: Finding, closest: Attempt, losers: list[Attempt]) -> Finding:
    """Add what rules out the nearest release that would suit the package of a conflict. Its fix names that package."""
    place = losers.index(closest)
    suiting = [each for each in losers if all(item.fix != conflict.fix for item in each.findings)]
    same_source = [each for each in suiting if each.build.source == closest.build.source]
    if not same_source:
        return conflict
    nearest = min(same_source, key=lambda each: abs(losers.index(each) - place))
    other = errors_in(nearest.findings)[0]
    return conflict._replace(message=f"{conflict.message}\n{nearest.build} would suit it, but {other.message}")


def looser_constraints(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> str | None:
    """Name the first constraint without which the same frameworks have a stack."""
    platform = machines[0].platform
    frameworks = wanted.frameworks_on(platform)
    wanted = wanted._replace(frameworks=frameworks)
    loosened = {
        "the extra packages": wanted.with_packages((), ())._replace(cuda_major=None),
        "--python": wanted._replace(python=None, pythons=""),
        "--as-of": wanted._replace(as_of=""),
        **{FLAGS[framework]: wanted.with_wish(framework, Wish()) for framework in frameworks},
        "--source": wanted._replace(source=None),
        "the constraints": Constraints(frameworks=frameworks),
    }
    for dropped, looser in loosened.items():
        if looser != wanted and (best := select(machines, looser, catalog).best):
            return f"without {dropped}, envbuilder chooses {best.stack}"
    return None


def _fewer_gpus(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> str | None:
    """Look for one kind of GPU without which the others have a stack."""
    for machine in machines:
        for capability in sorted({gpu.capability for gpu in machine.gpus if gpu.capability}):
            rest = {index: gpu for index, gpu in enumerate(machine.gpus) if gpu.capability != capability}
            reduced = [other._replace(gpus=tuple(rest.values())) if other is machine else other for other in machines]
            if rest and (best := select(reduced, wanted, catalog).best):
                culprit = next(gpu for gpu in machine.gpus if gpu.capability == capability)
                how = f"CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={','.join(map(str, rest))}"
                if not machine.probed:
                    how += " on that machine, and drop it from the description"
                return f"the {culprit.in_prose} is in the way; to get {best.stack.title}, leave it out: {how}"
    return None


def _through_wsl(advice: Finding | None) -> str | None:
    return f"use WSL2: {WSL_STEPS}" if advice and advice.fix == WSL_STEPS else None


def _other_hardware(machines: Sequence[Machine], wanted: Constraints, catalog: Catalog) -> str | None:
    framework = wanted.frameworks_on(machines[0].platform)[0]
    gpus_alone = [Machine(machine.os, machine.gpus) for machine in machines]
    if select(gpus_alone, Constraints.only(framework), catalog).best:
        return None
    return f"no installable {TITLES[framework]} has code for this GPU; use another GPU, or the CPU with --gpu none"
