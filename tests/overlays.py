"""Environments made to order out of links to a cached one, so that a real TensorFlow can be given any fault."""

import os
import shutil
import subprocess

from environments import CACHE, RUNTIME, empty_library, locked, need, site_packages, tensorflow, uv

CUDA_11 = ["cudart.so.11.0", "cublas.so.11", "cublasLt.so.11", "cufft.so.10", "curand.so.10", "cusparse.so.11"]
CUDA_12 = ["cudart.so.12", "cublas.so.12", "cublasLt.so.12", "cufft.so.11", "cusparse.so.12", "cusolver.so.11"]
LIBRARIES = {
    "2.4": [*CUDA_11, "cusolver.so.10", "cudnn.so.8"],
    "2.10": [*CUDA_11, "cusolver.so.11", "cudnn.so.8"],
    "2.16": [*CUDA_12, "cudnn.so.8"],
    "2.22": [*CUDA_12, "cudnn.so.9"],
}


def toolkit(folder, release, without=()):
    """A folder with an empty library for each that this release lists a GPU with."""
    for name in LIBRARIES[release]:
        if name.partition(".")[0] not in without:
            empty_library(folder / f"lib{name}")
    return folder


def conda(name, *packages):
    """A cached conda environment. conda's Python and TensorFlow differ from others in their RPATH."""
    prefix = CACHE / f"conda-{name}"
    with locked(prefix.name):
        if not (prefix / "built").exists():
            create = [need("micromamba"), "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge"]
            subprocess.run([*create, *packages], check=True, env={**os.environ, "CONDA_OVERRIDE_CUDA": "12.9"})
            uv("pip", "install", "--python", prefix / "bin" / "python", *set(RUNTIME) - {"ipykernel", "ipywidgets"})
            (prefix / "built").touch()
    return prefix


class Overlay:
    def __init__(self, folder, release, in_conda=False):
        base = tensorflow(release)
        self.prefix, self.python, self.base = folder, folder / "bin" / "python", site_packages(base)
        if in_conda:
            source = conda(self.base.parent.name, self.base.parent.name.replace("python", "python="))
            subprocess.run(["cp", "-as", source, folder], check=True)
            self.python.unlink()
            shutil.copy((source / "bin" / "python").resolve(), self.python)
            shutil.rmtree(self._site())
            self._site().mkdir()
        else:
            subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
        self.site = self._site()
        for entry in self.base.iterdir():
            self.take(entry)

    def _site(self):
        return self.prefix / "lib" / self.base.parent.name / "site-packages"

    def take(self, entry):
        """`$ORIGIN/..` must stay inside the overlay, so folders with libraries are real, and only their files links."""
        target = self.site / entry.name
        if entry.name not in ("tensorflow", "nvidia"):
            return target.symlink_to(entry)
        target.mkdir()
        for part in entry.iterdir():
            if part.name == "include":
                (target / part.name).symlink_to(part)
            else:
                subprocess.run(["cp", "-as", part, target], check=True)
        return None

    def remove(self, *patterns):
        for path in [path for pattern in patterns for path in self.site.glob(pattern)]:
            os.unlink(path) if path.is_symlink() else shutil.rmtree(path)

    def swap(self, release, *patterns):
        """Take these packages from another cached environment."""
        self.remove(*patterns)
        for pattern in patterns:
            for entry in site_packages(tensorflow(release)).glob(pattern):
                self.take(entry)
