"""Retakes the images in docs/images, in JupyterLab with real TensorFlow. Only the GPU is a stand-in.

python docs/screenshots.py [NAME ...]    with the Python of .venv-test
"""

import os
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from browser import Jupyter
from environments import ROOT, clean_env, site_packages, standin, tensorflow, uv
from playwright.sync_api import expect

LOAD = "%load_ext tfnbcheck"
MODEL = """import numpy as np, tensorflow as tf
np.savetxt("data.csv", np.random.rand(20_000, 9))
model = tf.keras.Sequential([tf.keras.Input((8,)), tf.keras.layers.Dense(1)])
model.compile("adam", "mse")"""
SLOW_FIT = """def read_batches():
    while True:
        table = np.genfromtxt("data.csv")
        rows = table[np.random.choice(len(table), 32)]
        yield rows[:, :8], rows[:, 8]

history = model.fit(read_batches(), steps_per_epoch=200, shuffle=False, verbose=0)"""


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:  # it is on another disk
        shutil.copy2(source, target)


class Laptop:
    """A home folder with a TensorFlow of its own, so that the paths in the images are short and it may be broken."""

    def __init__(self, home, jupyter):
        self._home, self._jupyter, self.python = home, jupyter, home / ".venv" / "bin" / "python"
        home.mkdir()
        shutil.copytree(tensorflow("2.21").parents[1], home / ".venv", symlinks=True, copy_function=link_or_copy)
        shutil.copytree(standin() / "driver", home / "driver")

    def open(self, *cells, gpu=False, height=900):
        variables = {}
        if gpu:
            variables = {
                "LD_LIBRARY_PATH": self._home / "driver",
                "PATH": f"{site_packages(self.python)}/nvidia/cuda_nvcc/bin:/usr/bin",
                "STANDIN_UTILIZATION": 72,
                "STANDIN_MEMORY_USED_MIB": 3300,
            }
        env = clean_env(self._home, HOME=self._home, **variables)
        view = {"viewport": {"width": 1000, "height": height}, "device_scale_factor": 1.5}
        notebook = self._jupyter.open([*cells, ""], self.python, env, **view)
        notebook.command("application:toggle-left-area")
        return closing(notebook)


def save_cell(notebook, index, path):
    """The empty cell at the end takes the focus, and the cell's toolbar with it."""
    notebook.command("notebook:move-cursor-down")
    box = notebook.page.locator(".jp-Notebook .jp-Cell").nth(index).bounding_box()
    notebook.page.screenshot(path=path, clip={**box, "height": box["height"] - 3})  # without the next cell's border


def card(laptop, path):
    with laptop.open(LOAD, gpu=True) as notebook:
        notebook.run(0)
        expect(notebook.button("Fix now")).to_be_visible()
        save_cell(notebook, 0, path)


def panel(laptop, path):
    with laptop.open(LOAD, "%tfcheck", gpu=True, height=800) as notebook:
        notebook.run(0)
        expect(notebook.run(1)).to_contain_text("Libraries")
        notebook.page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 0")
        notebook.command("notebook:delete-cell")
        notebook.page.wait_for_timeout(20_000)  # the charts need some samples
        notebook.page.screenshot(path=path)


def slow_input(laptop, path):
    with laptop.open(LOAD, MODEL, SLOW_FIT) as notebook:
        notebook.run(0)
        notebook.run(1)
        expect(notebook.run(2)).to_contain_text("input-wait")
        save_cell(notebook, 2, path)


def repair(laptop, path):
    """It leaves the environment broken, so it comes last."""
    with laptop.open(f"%xmode Minimal\n{LOAD}\nimport tensorflow as tf", "tf.ones(2) + 1") as notebook:
        notebook.run(0)
        expect(notebook.run(1)).to_contain_text("tf.Tensor")
        uv("pip", "install", "--python", laptop.python, "--no-deps", "protobuf==3.19.6")
        notebook.restart()
        expect(notebook.run(0)).to_contain_text("It last worked on")
        notebook.cell(0).get_by_role("button", name="Install…").click()
        expect(notebook.cell(0)).to_contain_text("Tried in a copy")
        save_cell(notebook, 0, path)


SCENES = {"card": card, "panel": panel, "slow-input": slow_input, "repair": repair}


def main(names):
    if set(names) - set(SCENES):
        sys.exit(f"The names are: {', '.join(SCENES)}")
    with tempfile.TemporaryDirectory() as folder, closing(Jupyter(Path(folder, "jupyter"))) as jupyter:
        laptop = Laptop(Path(folder, "home"), jupyter)
        for name, scene in SCENES.items():
            if name in names or not names:
                scene(laptop, ROOT / "docs" / "images" / f"{name}.png")
                print(f"docs/images/{name}.png")


if __name__ == "__main__":
    main(sys.argv[1:])
