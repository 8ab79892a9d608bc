"""The errors of a lock that could not be made, each with a way out that was tried."""

from collections.abc import Sequence

from envbuilder.frameworks.patches import inherited_from, update_command
from envbuilder.locking.job import LockJob
from envbuilder.locking.search.conflict import clearest, describe, parties_to
from envbuilder.locking.search.ways_out import NO_WAY_OUT, way_out
from envbuilder.locking.solve import Failure
from envbuilder.model.errors import (
    LoginRefusedError,
    NetworkError,
    NoStackError,
    NotCachedError,
    PackageError,
    UnresolvableError,
)
from envbuilder.model.kinds import FLAGS
from envbuilder.model.specifiers import normalise
from envbuilder.registry import failures
from envbuilder.selection.plans import Plan


def registry_error(error: PackageError, job: LockJob) -> PackageError:
    """Return a solver's error that is not about the requirements, with what to try."""
    if job.settings.offline:
        return _not_cached(str(error))
    if isinstance(error, LoginRefusedError):
        return error
    return NetworkError(str(error), hint="check the network, and the mirrors in .condarc, pip.conf and uv.toml")


def conflict_error(history: Sequence[Failure], job: LockJob) -> PackageError:
    """Return the error for a search that found nothing."""
    spec = job.spec
    failure = clearest(history, spec)
    if job.settings.offline:
        return _not_cached(failure.explanation)
    if failures.lacks_dates(failure.explanation):
        problem = f"the index does not say when its files came out, so it cannot be read as of {spec.constraints.as_of}"
        return UnresolvableError(problem, hint="use --as-of none, or an index that gives upload times")

    if failure.group.stack.is_cpu_only:
        return _cpu_target_error(history[0])
    if job.builds.is_forbidden and failures.is_about_building(failure.explanation):
        hint = "--no-build forbids source packages; without it, envbuilder names each one that it builds"
    elif failure.involves(spec):
        suspects = parties_to(failure, history, spec) or [each for each in (*spec.pip, *spec.conda) if each.name]
        hint = way_out(suspects, job) or NO_WAY_OUT
    elif inherited_from(job.catalog, failure.group.stack.as_partial(), failure.group.platform):
        scanning = update_command(failure.group.stack.version, failure.group.stack.lead)
        hint = f"this patch may need other Pythons or libraries than those it inherited; {scanning} scans it"
    else:
        flag = FLAGS[failure.group.stack.lead]
        hint = f"your registry may lack these builds; `envbuilder catalog list` shows other releases for {flag}"
    return UnresolvableError(describe(failure, history, job), hint=hint)


def _cpu_target_error(failure: Failure) -> UnresolvableError:
    group = failure.group
    problem = f"{', '.join(group.targets)} cannot be locked with {group.stack}, on {group.platform}"
    hint = (
        "keep a pip package off that platform with a marker, as in \"cupy; sys_platform == 'linux'\", "
        "or give that target an environment of its own"
    )
    return UnresolvableError(f"{problem}\n{failure.explanation}", hint=hint)


def no_stack_error(plan: Plan, job: LockJob) -> NoStackError:
    """Return the error for a plan without a stack. Where a package is the obstacle, its way out is tried first."""
    obstacle, *advice = plan.findings
    if obstacle.code == "package-conflict" and not job.settings.offline:
        names = failures.names_in(obstacle.message)
        suspects = [each for each in (*job.spec.pip, *job.spec.conda) if normalise(each.name) in names]
        obstacle = obstacle._replace(fix=way_out(suspects, job) or NO_WAY_OUT)
    return NoStackError("no stack fits", findings=[obstacle, *advice])


def _not_cached(said: str) -> NotCachedError:
    return NotCachedError(f"cannot lock from the cache alone:\n{said}", hint="run it once without --offline")
