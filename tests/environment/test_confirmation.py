"""What a patch inherited is checked against its files, once they are installed."""

from tests.support.archives import wheel
from tests.support.binaries import tensorflow_files
from tests.support.registry import PYTHON
from tests.support.scenarios import scenario

REQUIRES = ['nvidia-cudnn-cu12>=9.10.2.21; extra == "and-cuda"', 'nvidia-cublas-cu12<13; extra == "and-cuda"']
TAG = "cp{0}-cp{0}-manylinux_2_27_x86_64".format(PYTHON.replace(".", ""))
PASCAL = ("--gpu", "GTX 1080 Ti", "--driver", "580.65", "--os", "linux")
SCANNING = "scanning TensorFlow 2.40.1"


def create_patch(user, registry, files):
    """Install 2.40.1 with these files, where the catalogue ends at 2.40.0."""
    name, data = wheel("tensorflow", "2.40.0", REQUIRES, tensorflow_files(), TAG)
    user("catalog", "add", user.write(name, data))
    registry.add_wheel("tensorflow", "2.40.1", REQUIRES, files, TAG)
    return user("create", "--tf", "2.40.1", *PASCAL, "--no-verify")


@scenario
def alike(user, registry):
    return create_patch(user, registry, tensorflow_files())


def test_a_patch_like_its_minor_is_confirmed(alike):
    assert SCANNING in alike.said and "patch-confirmed" in alike.shown_codes
    assert "patch-inherits" not in alike.shown_codes


def test_it_is_scanned_once_for_a_build(alike, user):
    again = user("install", *PASCAL, "--no-verify")
    assert SCANNING not in again.said and SCANNING in user("install", *PASCAL, "--no-verify", "--rebuild").said


def test_a_later_install_still_knows_that_it_was_confirmed(alike, user):
    assert user.install(*PASCAL).codes("note") == ["driver-cuda-above-gpu", "patch-confirmed"]


@scenario
def unlike(user, registry):
    """The patch has dropped Pascal."""
    return create_patch(user, registry, tensorflow_files(sass=(70, 80, 90), cuda="12.8.0"))


def test_each_difference_is_reported(unlike, user):
    assert "patch-differs" in unlike.shown_codes
    evidence = user.install(*PASCAL).finding("patch-differs")["evidence"]
    assert [line.partition(":")[0] for line in evidence] == ["GPU code", "elementwise code", "CUDA"]


def test_it_is_judged_again_by_its_own_facts(unlike, user):
    assert "tensorflow-gpu-too-old" in user.install(*PASCAL).codes("warning")


def test_without_a_gpu_it_is_judged_again_for_the_lock_s_targets(unlike, user):
    assert "tensorflow-gpu-too-old" in user.install().codes("warning")


def test_once_it_is_in_the_catalogue_the_earlier_patch_serves_the_gpu_that_it_dropped(unlike, user, registry):
    registry.add_wheel("tensorflow", "2.40.0", REQUIRES, tensorflow_files(), TAG)
    registry.wheels = {"tensorflow": registry.wheels["tensorflow"]}  # the libraries' stand-ins hold no code to scan
    user("catalog", "update", "2.40")
    planned = [user("plan", "--tf", "2.40", "--gpu", gpu, "--json").pins["tensorflow"] for gpu in ("6.1", "8.0")]
    assert planned == ["2.40.0", "2.40.1"]


def test_files_that_cannot_be_scanned_confirm_nothing(user, registry):
    created = create_patch(
        user, registry, tensorflow_files() | {"tensorflow/libtensorflow_cc.so.2": b"\x7fELF\x02\x01"}
    )
    assert "patch-unconfirmed" in created.shown_codes and "patch-confirmed" not in created.shown_codes


def test_a_release_that_the_catalogue_has_is_not_scanned(installed):
    assert list(installed.store.rglob("scan.json")) == []
