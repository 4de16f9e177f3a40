"""What the tests of kiln_torch share."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Every run starts cold, and leaves the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_TORCH_CACHE", str(tmp_path_factory.mktemp("kernels")))
        yield
