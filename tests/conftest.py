import sys

import pytest
from environments import clean_env, standin
from hypothesis import settings
from kernels import Kernel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture
def start(tmp_path):
    """Starts kernels that share this test's state folders. Keyword arguments are their variables."""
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


@pytest.fixture(scope="session")
def driver():
    """For LD_LIBRARY_PATH: a stand-in GPU that TensorFlow can list."""
    return standin() / "driver"
