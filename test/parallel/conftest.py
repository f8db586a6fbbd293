import pytest

import sporec as ms
from compiler.transforming import in_context

context = pytest.fixture(in_context)


@pytest.fixture(autouse=True)
def one_device_afterwards():
    yield
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE, max_device_memory="1024GB")
