import pytest

import sporec as ms
from contexts import context


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="compile for a card, or the simulator")
    parser.addoption("--ascend", action="store_true", help="compile for the Ascend's simulator")
    parser.addoption("--guard-pages", action="store_true", help="try CPU kernels between them")


def pytest_configure(config):
    if config.getoption("gpu"):
        ms.set_context(device_target="GPU")
    if config.getoption("ascend"):
        ms.set_context(device_target="Ascend")


def pytest_collection_modifyitems(config, items):
    if config.getoption("gpu") or config.getoption("ascend"):
        items[:] = [item for item in items if not item.get_closest_marker("cpu_only")]


@pytest.fixture(autouse=True, scope="session")
def own_kernel_cache(tmp_path_factory):
    """Tests compile afresh, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPOREC_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(autouse=True, scope="session")
def guard_pages(pytestconfig, own_kernel_cache):
    if not pytestconfig.getoption("guard_pages"):
        yield
        return
    from sanitizers.guarding import guarding

    with guarding() as tally:
        yield
    with pytestconfig.pluginmanager.get_plugin("capturemanager").global_and_fixture_disabled():
        print(f"\n{tally}")
    assert tally.launches, "these tests ran no kernel that they compiled in this process"


@pytest.fixture(params=[ms.GRAPH_MODE, ms.PYNATIVE_MODE], ids=["graph", "pynative"])
def mode(request):
    with context(mode=request.param):
        yield request.param


@pytest.fixture
def control_groups(tmp_path):
    """Lays out a process's cgroups and their files, and gives the root that holds them."""

    def root_of(groups, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {**files, "proc/self/cgroup": groups}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return str(tmp_path)

    return root_of
