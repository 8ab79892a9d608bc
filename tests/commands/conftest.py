"""Scenarios that the tests of several commands share."""

from tests.support.packages import python_files
from tests.support.scenarios import scenario
from tests.support.user import MANIFEST


@scenario
def behind(installed):
    """An environment whose lock has gained pandas since it was installed."""
    installed("add", "pandas", "--no-install")
    return installed


@scenario
def orphaned(installed):
    """A project that was renamed and installed again, so that its first environment belongs to nobody."""
    installed.rename_project()
    installed.install()
    return installed


@scenario
def for_a_cluster(user, registry):
    """Two locks: TensorFlow 2.11 with conda's CUDA for a K80, and 2.22 on Python 3.13 for a V100 and an H100."""
    for version in ("3.10.1", "3.13.1"):
        registry.add_conda("python", version, content=python_files())
    targets = {"k80": ("K80", "470.82"), "v100": ("V100", "535.104"), "h100": ("H100", "580.159")}
    user.write(MANIFEST, "".join(f'[targets.{n}]\ngpus = ["{g}"]\ndriver = "{d}"\n' for n, (g, d) in targets.items()))
    user("lock")
    return user
