"""How hypothesis runs here, and strategies that several tests share."""

import atexit
import shutil
import tempfile

from hypothesis import HealthCheck, configuration, settings
from hypothesis import strategies as st

EXAMPLES = 40
_PIECES = [*"\"'`$%\\\n\t:=-#[]{}*&!,.@/ 0é\0²", "9" * 30, "true", "null", "[]", "{}", "- ", "\u2028", "..."]
_SPECIAL = [*"\"'`$%\\\n\t:=-#[]{}()<>|^;*&!~,.@/ 0aé\x85\u2019\u2028\U0001f600", "no", "$HOME", "%PATH%", "$(id)"]


def configure(is_thorough):
    """Give the same examples on every run, judge nothing by the clock, and keep hypothesis's files out of the way."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    configuration.set_hypothesis_home_dir(folder)
    settings.register_profile(
        "seeded",
        max_examples=EXAMPLES * (10 if is_thorough else 1),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("seeded")


def share_of_examples(share):
    """Settings for a property whose examples are much dearer or cheaper than most."""
    return settings(max_examples=round(settings().max_examples * share))


def joined(pieces, **sizes):
    """Text that is made of these pieces."""
    return st.lists(st.sampled_from(pieces), **sizes).map("".join)


def awkward_text(without=""):
    """Text full of what means something to a shell, YAML or TOML."""
    return joined([piece for piece in _SPECIAL if piece not in without], min_size=1, max_size=8)


@st.composite
def damaged(draw, sample):
    """`sample`, text or bytes, with one to three pieces put in or written over it."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(sample) + 1)))
        if isinstance(sample, str):
            piece, cut = draw(st.sampled_from(_PIECES)), draw(st.sampled_from([0, 1, 4, 20]))
        else:
            piece = draw(st.sampled_from([b"\xff" * 4, b"\0" * 4]) | st.binary(min_size=2, max_size=2))
            cut = len(piece)
        sample = sample[:start] + piece + sample[start + cut :]
    return sample
