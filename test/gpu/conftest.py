import pytest

from contexts import context


@pytest.fixture
def gpu(monkeypatch):
    """Everything runs on the simulator."""
    monkeypatch.setenv("SPOREC_SIMULATE", "1")
    with context(device_target="GPU"):
        yield
