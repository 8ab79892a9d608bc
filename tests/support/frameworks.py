"""Stand-ins for PyTorch and JAX on the local registry, which ask for what the catalogue says the real ones do."""

from envbuilder.frameworks.builds import declared_bounds
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.model.specifiers import lowest_named, pinned_series
from envbuilder.model.versions import show
from envbuilder.selection.candidates import Release, candidates_of


def builds_of(framework, version):
    builds = load_catalog().of(framework).builds
    return [build for build in builds if (build.version, build.platform, build.source) == (version, "linux-64", "pypi")]


def newest(framework):
    return next(build.version for build in load_catalog().of(framework).builds if not build.variant)


def _offer(registry, name, version, requires=()):
    if not any(file.split("-")[1] == version for file in registry.wheels.get(name, ())):
        registry.add_wheel(name, version, requires)


def _offer_cuda_of(registry, build):
    """Offer each of NVIDIA's wheels that a build asks for, and return those requirements."""
    asked = {name: specifier for name, specifier in declared_bounds(build).items() if name.startswith("nvidia-")}
    _, _, toolkit, cudnn, *_ = candidates_of(load_catalog(), Release(build, build.version, (3, 13)))[0]
    for name, specifier in asked.items():
        _offer(registry, name, pinned_series(specifier) or lowest_named(specifier) or "1.0")
        if "nvcc" in name or "runtime" in name or "nvvm" in name:
            for cuda in {toolkit.cuda, (12, 6), (12, 8), (13, 2)}:
                _offer(registry, name, f"{show(cuda)}.99")
    for library in (toolkit, cudnn):
        _offer(registry, library.package, library.version)
    return [name + specifier for name, specifier in asked.items()]


def offer_tensorflow(registry, version):
    (build,) = builds_of("tensorflow", version)
    requires = [f"{line}; extra == 'and-cuda'" for line in _offer_cuda_of(registry, build)]
    _offer(registry, "tensorflow", version, requires)


def offer_torch(registry, *versions):
    for version in versions:
        (build,) = builds_of("torch", version)
        requires = _offer_cuda_of(registry, build)
        if build.cuda >= (13,):  # the real one asks for most of its wheels through this
            _offer(registry, "cuda-toolkit", show(build.cuda))
            requires.append(f"cuda-toolkit=={show(build.cuda)}")
        _offer(registry, "torch", version, requires)


def offer_jax(registry, *versions):
    for version in versions:
        _offer(registry, "jax", version, [f"jaxlib=={version}"])
        _offer(registry, "jaxlib", version)
        for build in builds_of("jax", version):
            _offer_cuda_of(registry, build)
            _offer(registry, build.package, version)
