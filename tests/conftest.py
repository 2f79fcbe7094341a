import os
import sys

import pytest
from environments import clean_env, standin
from faults import nvcc
from tiers import QuickTier


def is_gpu_tier(config):
    """It runs in a user's own environment, which has pytest and none of the other tests' packages."""
    return config.getoption("markexpr") == "gpu"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out tests that start a process or download anything")


def pytest_configure(config):
    if config.getoption("quick"):
        config.pluginmanager.register(QuickTier())
    if not is_gpu_tier(config):
        from hypothesis import settings

        settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
        settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Wine's tests are long and share one set-up. At the end of the run, they would leave the other workers idle."""
    items.sort(key=lambda item: item.get_closest_marker("wine") is None)


def pytest_ignore_collect(collection_path, config):
    is_other_test = collection_path.name.startswith("test_") and collection_path.name != "test_real_card.py"
    return True if is_other_test and is_gpu_tier(config) else None


@pytest.fixture
def start(tmp_path):
    """Starts kernels that share this test's state folders. Keyword arguments are their variables."""
    from kernels import Kernel

    kernels = []

    def start(python=sys.executable, argv=("-m", "ipykernel_launcher"), **variables):
        kernels.append(Kernel(python, clean_env(tmp_path, **variables), tmp_path, argv))
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


@pytest.fixture
def kernel(start):
    """A kernel with the extension loaded, and `say(text)` to write to descriptor 2 as native code does."""
    kernel = start()
    kernel.run("import os, sys, time\ndef say(text): os.write(2, text.encode() if isinstance(text, str) else text)")
    kernel.load()
    return kernel


@pytest.fixture
def driver(monkeypatch):
    """For LD_LIBRARY_PATH: a stand-in GPU that TensorFlow can list. The host's own ptxas may be too new for it."""
    monkeypatch.setenv("PATH", str(nvcc() / "bin"), prepend=os.pathsep)
    return standin() / "driver"
