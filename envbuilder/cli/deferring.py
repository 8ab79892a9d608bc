"""Load a command without the modules that it seldom needs, so that one with nothing to do ends quickly.

Such a module is loaded when one of its names is first used. So its importers say `from package import module`, since
`from package.module import name` is a use. Before Python 3.12, that first use must not be in two threads at once.
"""

import importlib.util
import sys

_OTHER_MACHINES = ("machine.cluster", "machine.machine_file", "machine.remote", "frameworks.tensorflow.log_gpus")
_INSTALLING = (
    *("environment.bundle", "environment.downloads", "environment.installer"),
    *("registry.conda_process", "registry.configuration"),
)
_VERIFYING = (
    *("environment.cuda_links", "environment.direct_start", "environment.launch"),
    *("verify.failure", "verify.per_gpu", "verify.report", "verify.runner", "verify.subject"),
)
_SOLVING = (
    "locking.job",
    "locking.source_builds",
    "locking.search.settle",
    "locking.search.widening",
    "locking.search.errors",
)
_LOCKING = ("selection.plans", "locking.groups", "locking.new_releases", "locking.clashes", *_SOLVING)
_SCANNING = ("frameworks.installed", "frameworks.tensorflow.installed")
_BUILDING = (*_INSTALLING, *_SCANNING, *_VERIFYING)
_SYNCHRONISING = ("cli.install",)
_DIAGNOSING = ("commands.doctor", "diagnosis.reader", "system.relay")
_CHOOSING_A_GROUP = ("locking.match", "machine.live")
_CHOOSING_A_LOCK = ("environment.lookup", *_CHOOSING_A_GROUP)
_IMPORTING = ("project.conversion.into_manifest", "project.conversion.report", "project.importers.choosing")
_OTHER_FRAMEWORKS = (
    *("frameworks.torch.catalog", "frameworks.jax.catalog"),
    *("frameworks.torch.support", "frameworks.jax.support", "frameworks.together"),
)
_OTHER_PLANS = ("selection.cpu_plans", "selection.refusal", "frameworks.cpu_releases", "frameworks.torch.variants")
_OTHER_PROJECT_FILES = ("project.following", "project.indexes", "locking.local_needs", "frameworks.identify")

SELDOM_NEEDED = {
    "create": (*_OTHER_PROJECT_FILES, *_OTHER_FRAMEWORKS, *_OTHER_MACHINES, *_IMPORTING, *_LOCKING, *_BUILDING),
    "install": (*_OTHER_PROJECT_FILES, *_OTHER_FRAMEWORKS, *_OTHER_MACHINES, *_BUILDING, "locking.addresses"),
    "run": (*_OTHER_PROJECT_FILES, *_SYNCHRONISING, *_CHOOSING_A_GROUP, *_DIAGNOSING),
    "shell": (*_OTHER_PROJECT_FILES, *_SYNCHRONISING, *_CHOOSING_A_GROUP, *_DIAGNOSING),
    "packages": (*_OTHER_PROJECT_FILES, *_CHOOSING_A_LOCK),
    "why": (*_OTHER_PROJECT_FILES, *_CHOOSING_A_LOCK),
    "activate": (*_OTHER_PROJECT_FILES, *_CHOOSING_A_GROUP, *_DIAGNOSING),
    "plan": (
        *_OTHER_PROJECT_FILES,
        *_OTHER_FRAMEWORKS,
        *_OTHER_MACHINES,
        *_OTHER_PLANS,
        "machine.live",
        "machine.text",
        "system.pasted",
        "project.edit",
    ),
    "check": (
        *_OTHER_PROJECT_FILES,
        *_OTHER_FRAMEWORKS,
        *_OTHER_MACHINES,
        "machine.live",
        "project.importers.declared",
    ),
}


def defer_modules_of(command: str) -> None:
    """Have the modules that `command` seldom needs loaded on first use. Call this before it is imported."""
    for name in SELDOM_NEEDED.get(command, ()):
        _defer(f"envbuilder.{name}")


def _defer(name: str) -> None:
    if name in sys.modules:
        return
    spec = importlib.util.find_spec(name)
    assert spec and spec.loader, name
    spec.loader = importlib.util.LazyLoader(spec.loader)
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    package, _, own_name = name.rpartition(".")
    setattr(sys.modules[package], own_name, module)
