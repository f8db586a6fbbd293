import pytest


@pytest.fixture(autouse=True, scope="session")
def own_kernel_cache(tmp_path_factory):
    """Tests compile afresh, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPOREC_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield
