"""Every failure has a type and a stable code."""

from envbuilder.model.errors import EnvbuilderError, error_types


def test_each_type_of_error_has_its_own_code():
    codes = [kind.code for kind in error_types()]
    assert len(set(codes)) == len(codes) > 20


def test_an_error_never_holds_a_credential():
    assert "pw" not in str(EnvbuilderError("https://u:pw@example.org/ is down"))
