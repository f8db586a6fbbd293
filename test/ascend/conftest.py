import pytest

import sporec as ms


@pytest.fixture(autouse=True)
def simulator(monkeypatch):
    monkeypatch.setenv("SPOREC_SIMULATE", "1")
    device, mode = ms.get_context("device_target"), ms.get_context("mode")
    ms.set_context(device_target="CPU")
    yield
    ms.reset_auto_parallel_context()
    ms.set_context(
        device_target=device,
        mode=mode,
        max_device_memory="1024GB",
        enable_reduce_precision=True,
        ascend_config={"precision_mode": "allow_fp32_to_fp16"},
    )
