import pytest

import sporec as ms


@pytest.fixture
def gpu(monkeypatch):
    """Everything runs on the simulator."""
    monkeypatch.setenv("SPOREC_SIMULATE", "1")
    before = ms.get_context("device_target")
    ms.set_context(device_target="GPU")
    yield
    try:
        ms.set_context(device_target=before)  # which first runs the ops that are left waiting
    finally:
        ms.set_context(device_target=before)
