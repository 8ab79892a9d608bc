"""`verify --env` on Windows, with the stand-in PyTorch in the Python that runs envbuilder."""

import shutil

import pytest

from tests.support import stand_ins
from tests.support.files import write_files
from tests.support.wine import GTX_1650, LIBRARY, dll, windows_path

pytestmark = pytest.mark.windows


@pytest.fixture
def site(wine):
    site = write_files(wine.python / "Lib" / "site-packages", stand_ins.files_of("torch"))
    yield site
    shutil.rmtree(site / "torch")


def test_the_dlls_that_are_loaded_are_found_and_asked_for_their_versions(wine, site):
    cudnn = site / "torch" / "cudnn64_8.dll"
    dll(LIBRARY, cudnn)
    user = wine.user(
        "verifier", GTX_1650 | {"STAND_IN_SITE": windows_path(site), "STAND_IN_OPENS": windows_path(cudnn)}
    )
    steps = user("verify", "--env", windows_path(wine.python), "--json").json["steps"]
    details = {step["name"]: step["detail"] for step in steps}
    assert details["libraries"] == "1 loaded from this environment (cudnn 8.1.0)"
    assert details["convolution"] == "matches NumPy on GPU:0"
