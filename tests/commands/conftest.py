"""Scenarios that the tests of several commands share."""

from tests.support.scenarios import scenario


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
