"""Standard streams that are closed or full do not stop the work half done."""

import pytest

from tests.support.marks import first_by_default


def lock_with(user, redirection, status):
    """Lock with these streams, and return what reached standard error once the lock is known to be whole."""
    result = user("lock", wrapper=["sh", "-c", f'"$@" {redirection}', "sh"], status=status)
    user("lock", "--check")
    return result.err


@pytest.mark.parametrize("redirection", first_by_default(1, ["<&- >&- 2>&-", ">&-", "2>&-", "2>/dev/full"]))
@pytest.mark.slow
def test_a_closed_stream_or_full_standard_error_is_no_failure(project, redirection):
    assert "Traceback" not in lock_with(project, redirection, status=0)


@pytest.mark.slow
def test_full_standard_output_is_a_failure_once_the_work_is_done(project):
    errors = lock_with(project, ">/dev/full", status=1)
    assert "standard output" in errors and "Traceback" not in errors
