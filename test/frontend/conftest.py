import pytest

import sporec as ms


@pytest.fixture(params=["pynative", "graph", "jit"])
def wrap(request):
    """Sets the mode, and gives what to apply to the function under test."""
    ms.set_context(mode=ms.GRAPH_MODE if request.param == "graph" else ms.PYNATIVE_MODE)
    yield ms.jit if request.param == "jit" else lambda f: f
    ms.set_context(mode=ms.PYNATIVE_MODE)
