"""The table of what logs say is well formed."""

from envbuilder.diagnosis.signatures import signatures


def test_each_signature_has_its_own_code():
    assert len({signature.code for signature in signatures()}) == len(signatures())


def test_a_signature_refers_only_to_others_that_exist():
    codes = {signature.code for signature in signatures()}
    assert {code for signature in signatures() for code in signature.also} <= codes


def test_a_signature_that_is_not_harmless_has_a_weight_and_a_fix():
    harmful = [signature for signature in signatures() if not signature.is_harmless]
    assert [signature.code for signature in harmful if not signature.weight or signature.fix == "none needed"] == []
