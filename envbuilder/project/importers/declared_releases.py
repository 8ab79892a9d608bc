"""The PyTorch and the JAX that pip or conda would take for a dependency file, as far as the catalogue can tell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from envbuilder.catalog.model import Build, Catalog, Library
from envbuilder.cuda.packages import cuda_among, is_nvidia_wheel
from envbuilder.frameworks.builds import asked_by_all, declared_bounds
from envbuilder.frameworks.in_projects import lines_naming
from envbuilder.frameworks.jax import in_projects as of_jax
from envbuilder.frameworks.jax import names as jax_names
from envbuilder.frameworks.torch import in_projects as of_torch
from envbuilder.frameworks.torch import names as torch_names
from envbuilder.model.kinds import CPU_VARIANT, Framework, LibraryKind, Platform
from envbuilder.model.specifiers import both, overlap, pinned_series, pinned_version, satisfies
from envbuilder.model.stack import ListedPackage, PartialStack
from envbuilder.model.versions import Numbers, numbers, show, variant_of, without_variant
from envbuilder.project.importers.imported import ImportedRequirements


class _Release(NamedTuple):
    version: str
    build: Build | None = None


class ReleaseTaker:
    """Takes the newest release of one framework after another, as a solver does: each must suit those before it."""

    def __init__(self, imported: ImportedRequirements, platform: Platform, python: Numbers, catalog: Catalog) -> None:
        self._imported, self._platform, self._python, self._catalog = imported, platform, python, catalog
        self.builds: list[Build] = []  # those that have been taken, and that bring NVIDIA's wheels

    def from_conda(self, ranges: Mapping[str, str]) -> Iterator[ListedPackage]:
        """Yield conda's PyTorch and JAX. The releases of their own makers stand in for those of the channels."""
        if lines := lines_naming("torch", self._imported.conda):
            pins = {name: pinned_series(specifier) or "" for name, specifier in ranges.items()}
            cuda = numbers(pins.get(torch_names.CONDA_CUDA_LABEL, ""))[:2] or cuda_among(pins)
            specifier = both(*(line.specifier for line in lines), of_torch.releases_on(self._imported.channels))
            for_that_cuda = [build for build in self._builds_of("torch") if build.cuda[: len(cuda)] == cuda]
            version = self._newest("torch", _releases_of(for_that_cuda), specifier, ranges).version
            yield ListedPackage("conda", lines[0].name, without_variant(version))
        if lines := lines_naming("jax", self._imported.conda):
            specifier = both(*(line.specifier for line in lines))
            version = self._newest("jax", _releases_of(self._builds_of("jax")), specifier, ranges).version
            yield from (ListedPackage("conda", name, version) for name in jax_names.PACKAGES)

    def from_pip(self, ranges: Mapping[str, str]) -> Iterator[ListedPackage]:
        """Yield pip's PyTorch, and its JAX with any plugin."""
        if torch_names.PACKAGE in ranges:
            release = self._newest("torch", self._torch_releases(ranges), ranges[torch_names.PACKAGE], ranges)
            self._take(release)
            yield ListedPackage("pip", torch_names.PACKAGE, release.version)
        if jax_names.PACKAGE in ranges or jax_names.BINARY_PACKAGE in ranges:
            yield from self._jax(ranges)

    def with_libraries(self, stack: PartialStack, ranges: Mapping[str, str]) -> PartialStack:
        """Fill in the newest cuDNN and CUDA that the builds allow, if they are all for one major of CUDA."""
        if len({build.cuda[0] for build in self.builds}) != 1:
            return stack
        asked = {name: both(specifier, ranges.get(name)) for name, specifier in asked_by_all(self.builds).items()}
        cudnn, cublas = self._newest_library("cudnn", asked), self._newest_library("cublas", asked)
        return stack._replace(
            cudnn=stack.cudnn or (cudnn.release if cudnn else ()), cuda=stack.cuda or (cublas.cuda if cublas else ())
        )

    def _torch_releases(self, ranges: Mapping[str, str]) -> list[_Release]:
        """Return the releases on the file's indexes. Of one release, pip prefers a variant to PyPI's build."""
        every = _releases_of(self._builds_of("torch"))
        on_pypi = [release for release in every if not variant_of(release.version)]
        if self._platform == "win-64":  # the catalogue leaves out PyPI's builds for it, which are for CPUs
            on_pypi = [_Release(without_variant(release.version)) for release in every]
        parts = [each for each in self._imported.own_indexes if each.variant]
        index = min(parts, key=lambda part: part.variant == CPU_VARIANT, default=None)  # of several, one for GPUs
        addresses = [line.url for line in lines_naming("torch", self._imported.pip)]
        named = variant_of(pinned_version(ranges[torch_names.PACKAGE]) or "") or of_torch.variant_in(addresses)
        variant = named or (index.variant if index else "")
        if not variant:
            return on_pypi
        of_variant = [release for release in every if variant_of(release.version) == variant]
        unlisted = [_Release(f"{release.version}+{variant}") for release in on_pypi]
        if named:
            return of_variant + unlisted
        offered = (of_variant or unlisted) + ([] if index and index.replaces_pypi else on_pypi)
        return sorted(offered, key=lambda release: numbers(release.version), reverse=True)

    def _jax(self, ranges: Mapping[str, str]) -> Iterator[ListedPackage]:
        specifier = both(*(_public(ranges.get(name, "")) for name in jax_names.PACKAGES))
        if not overlap(specifier, ""):  # jaxlib may be a release behind
            specifier = ranges[jax_names.PACKAGE]
        major = of_jax.plugin_asked_for(self._imported.pip)
        brings_cuda = of_jax.asks_for_cuda_wheels(self._imported.pip)
        builds = [build for build in self._builds_of("jax") if major in (None, build.cuda[0])]
        release = self._newest("jax", _releases_of(builds), specifier, ranges, minds_cuda=brings_cuda)
        if brings_cuda:
            self._take(release)
        yield ListedPackage("pip", jax_names.PACKAGE, release.version)
        for plugin in jax_names.plugin_packages(major) if major else ():
            yield ListedPackage("pip", plugin, release.version)

    def _newest(
        self,
        framework: Framework,
        releases: Sequence[_Release],
        specifier: str,
        ranges: Mapping[str, str],
        minds_cuda: bool = True,
    ) -> _Release:
        """Return the first release in a range that suits the rest; or else the first, or the one that it names."""
        in_range = [release for release in releases if satisfies(release.version, specifier)]
        suited = (
            release
            for release in in_range
            if self._is_for_the_python(release)
            and self._suits_companions(framework, release, ranges)
            and (not minds_cuda or self._suits_cuda(release, ranges))
        )
        return next(suited, in_range[0] if in_range else _Release(pinned_series(specifier) or ""))

    def _is_for_the_python(self, release: _Release) -> bool:
        if not release.build or len(self._python) < 2:
            return True
        return show(self._python[:2]) in release.build.pythons_of(release.version)

    def _suits_companions(self, framework: Framework, release: _Release, ranges: Mapping[str, str]) -> bool:
        stack = PartialStack.of(framework, release.version)
        pairings = [each for each in self._catalog.of(framework).pairings if ranges.get(each.package)]
        limits = [each for each in pairings if each.versions and each.is_about(stack)]
        return all(overlap(each.versions or "", _public(ranges[each.package])) for each in limits)

    def _suits_cuda(self, release: _Release, ranges: Mapping[str, str]) -> bool:
        """Return whether some version of each of NVIDIA's wheels suits a release, the file and the earlier builds."""
        asked = asked_by_all([*self.builds, release.build]) if release.build else {}
        return all(overlap(asked[name], ranges.get(name, "")) for name in asked if is_nvidia_wheel(name))

    def _take(self, release: _Release) -> None:
        if release.build and any(map(is_nvidia_wheel, declared_bounds(release.build))):
            self.builds.append(release.build)

    def _builds_of(self, framework: Framework) -> list[Build]:
        platform = "linux-64" if framework == "jax" else self._platform  # its releases are the same everywhere
        return [build for build in self._catalog.of(framework).builds if build.platform == platform]

    def _newest_library(self, kind: LibraryKind, asked: Mapping[str, str]) -> Library | None:
        wheels = (each for each in self._catalog.libraries if each.kind == kind and each.platform == self._platform)
        return next(
            (each for each in wheels if each.package in asked and satisfies(each.version, asked[each.package])), None
        )


def _releases_of(builds: Sequence[Build]) -> list[_Release]:
    """Return the releases of some builds, the newest first."""
    releases = [_Release(version, build) for build in builds for version in build.patches]
    return sorted(releases, key=lambda release: numbers(release.version), reverse=True)


def _public(specifier: str) -> str:
    """Return a specifier without its local versions, such as +cu118."""
    return re.sub(r"\+[\w.]+", "", specifier)
