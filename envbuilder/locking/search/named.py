"""The packages that the user named, and the releases of them that the registries offer."""

import contextlib
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from envbuilder.frameworks.names import framework_of
from envbuilder.locking.conda_solve import list_conda_releases
from envbuilder.locking.job import LockJob
from envbuilder.locking.local_needs import needs_of
from envbuilder.model.errors import PackageError
from envbuilder.model.kinds import Manager
from envbuilder.model.offers import Offer, allowed, installable
from envbuilder.model.specifiers import bounds_on, normalise, pinned_version, satisfies
from envbuilder.model.versions import Numbers
from envbuilder.project.stack_packages import is_stack_package
from envbuilder.registry.listing import Listings, list_releases
from envbuilder.selection.plans import Group
from envbuilder.system.processes import Background


class Named(NamedTuple):
    """A package that the project asks for on one Python."""

    manager: Manager
    name: str
    specifier: str
    kept: str = ""  # its version in an earlier lock, if that still meets the specifier


class Misfit(NamedTuple):
    """A release that the project would want, and that is not made for some Python."""

    name: str
    version: str


class NamedPackages:
    """What one group's packages could be. A registry that cannot be listed is taken to say nothing."""

    def __init__(self, group: Group, job: LockJob) -> None:
        self.has_gaps = job.settings.offline  # some package's releases could not be listed
        self._job = job
        self._platform = group.platform
        self._frameworks = group.stack.versions
        self._as_of = group.wanted.as_of
        self._kept = {(each.manager, normalise(each.name)): each.version for each in job.packages_to_keep(group)}
        self._preferred = {each.name: pinned_version(each.specifier) or "" for each in job.spec.preferred}
        direct = [requirement.bound for requirement in job.spec.pip if requirement.name and not requirement.url]
        local = [needs_of(job.root / requirement.path) for requirement in job.spec.pip if requirement.path]
        self._pip_bounds = direct + [bound for needs in local for bound in needs.dependencies]
        self._pip_listings: Listings = {}
        self._unfit_preferences: dict[Numbers, list[Misfit]] = {}
        self._conda_listings = Background(self._list_conda)
        # A kept version needs no list, unless it has to give way.
        new = [each.name for each in self.on(group.stack.python) if each.manager == "pip" and not each.kept]
        self.list_pip([*new, *self._preferred])

    def on(self, python: Numbers) -> list[Named]:
        """Return the packages that are asked for on a Python."""
        pip = bounds_on(self._pip_bounds, self._platform, python)
        conda = [each for each in self._job.spec.conda if not is_stack_package(each.name)]
        named = [Named("pip", name, specifier) for name, specifier in pip.items() if not self._is_of_stack(name)]
        named += [Named("conda", each.name, each.specifier) for each in conda]
        return [each._replace(kept=self._kept_version(each)) for each in named]

    def _is_of_stack(self, name: str) -> bool:
        """Return whether a package is a part of a framework, whose version follows from the stack."""
        return framework_of(name) in self._frameworks

    def offers(self, named: Named) -> list[Offer]:
        """Return the releases that its own specifier and the day allow, the newest first."""
        if named.manager == "conda":
            return self._conda_listings.result().get(named.name, [])
        self.list_pip([named.name])
        return allowed(self._pip_listings[named.name], named.specifier, self._as_of)

    def release(self, name: str, version: str) -> Offer | None:
        """Return one release on PyPI's side, if it is offered."""
        return next(iter(self.offers(Named("pip", name, f"=={version}"))), None)

    def has_preference(self, named: Named) -> bool:
        return named.manager == "pip" and named.name in self._preferred

    def preferences_on(self, python: Numbers) -> dict[str, str]:
        """Return the preferred versions, but for those that a Python would have to compile."""
        unfit = {misfit.name for misfit in self.unfit_preferences(python)}
        return {name: version for name, version in self._preferred.items() if name not in unfit}

    def unfit_preferences(self, python: Numbers) -> list[Misfit]:
        if python not in self._unfit_preferences:
            preferences = [Misfit(name, version) for name, version in self._preferred.items()]
            self._unfit_preferences[python] = [each for each in preferences if self._needs_compiler(*each, python)]
        return self._unfit_preferences[python]

    def misfits(self, python: Numbers, with_kept: bool = True) -> list[Misfit]:
        """Return the packages that would be better off on another Python.

        Either all their releases need a later Python, or their newest for this one was made for earlier ones.
        """
        named = [each for each in self.on(python) if not self.has_preference(each) and (with_kept or not each.kept)]
        self.list_pip(each.name for each in named if each.manager == "pip")
        found = []
        for each in named:
            offers = self.offers(each)
            newest = next((offer for offer in offers if offer.fit(self._platform, python) != "too-new"), None)
            if offers and not (newest and installable([newest], self._platform, python)):
                found.append(Misfit(each.name, (newest or offers[-1]).version))
        return found

    def list_pip(self, names: Iterable[str]) -> None:
        """Fetch the releases of those that were not listed yet, all at once."""
        new: Listings = {name: [] for name in names if name not in self._pip_listings}
        try:
            new |= list_releases(new, self._job.settings)
        except PackageError:  # if uv cannot read the index either, its own error will say more
            self.has_gaps = True
        self._pip_listings |= new

    def _needs_compiler(self, name: str, version: str, python: Numbers) -> bool:
        release = self.release(name, version)
        if not release:
            return False
        later = itertools.takewhile(lambda offer: offer is not release, self._pip_listings[name])
        existing = allowed(list(later), "", self._as_of)
        return release not in installable([*existing, release], self._platform, python)

    def _list_conda(self) -> Listings:
        job = self._job
        specs = [each.text for each in job.spec.conda if ("conda", normalise(each.name)) not in self._kept]
        if specs and not job.settings.offline:
            with contextlib.suppress(PackageError):
                return list_conda_releases(specs, job.channels, self._platform, self._as_of, job.settings)
        return {}

    def _kept_version(self, named: Named) -> str:
        version = self._kept.get((named.manager, normalise(named.name)), "")
        return version if version and (not named.specifier or satisfies(version, named.specifier)) else ""
