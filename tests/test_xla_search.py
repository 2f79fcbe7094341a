"""The forecast of libdevice and ptxas against what real TensorFlow then takes."""

import glob
import os
import subprocess

import pytest
from environments import lacking, need, tensorflow
from faults import RELEASES, arrange, link, nvcc, program, run
from overlays import Overlay

pytestmark = pytest.mark.matrix
COMPARE = """
import os, tfnbcheck
from symptoms import *
reach("imported")
def compare(**variables):
    os.environ.update(variables)
    xla = tfnbcheck.check().facts.xla
    say(f"foreseen: {xla.ptxas and xla.ptxas.ptxas} {xla.libdevice}")
    compile_with_xla()
"""


def ptxas(folder, version):
    """The real one, but it gives this version and notes that it has assembled."""
    answer = f'[ "$1" = --version ] && echo "Cuda compilation tools, release {version[:4]}, V{version}" && exit'
    note = f'[ "$1" = --help ] || echo "$0" >> {folder.parent}/used'
    program(folder / "bin" / "ptxas", f'#!/bin/sh\n{answer}\n{note}\nexec {nvcc()}/bin/ptxas "$@"\n')
    return folder


@pytest.mark.parametrize("release", RELEASES)
def test_the_ptxas_and_libdevice_foreseen_are_those_that_xla_takes(start, tmp_path, release):
    kernel = start(tensorflow(release), **{**arrange(tmp_path / "lib", release), "STANDIN_CC": "8.0"})
    run(kernel, COMPARE)
    flag, path, home = (ptxas(tmp_path / name, "12.9.86") for name in ("flag", "path", "home"))
    buggy, used = ptxas(tmp_path / "buggy", "12.3.103"), tmp_path / "used"
    link(flag / "nvvm", nvcc() / "nvvm")
    (home / "nvvm" / "libdevice").mkdir(parents=True)  # where XLA settles on this, it finds no libdevice

    def compare(**variables):
        used.write_text("")
        log = kernel.run(
            f"in_fork(lambda: compare(**{ ({name: str(value) for name, value in variables.items()}) }))"
        ).value
        assembler, libdevice = log.partition("foreseen: ")[2].split("\n")[0].split(" ", 1)
        assert (libdevice == "None") == ("libdevice not found" in log), log
        if release == "2.16" and assembler == f"{buggy}/bin/ptxas":
            assert "has a bug" in log
        elif libdevice != "None":
            assert {*used.read_text().split()} == ({assembler} if str(tmp_path) in assembler else set()), log

    compare(XLA_FLAGS=f"--xla_gpu_cuda_data_dir={flag}", PATH=f"{path}/bin:/usr/bin")
    compare(PATH=f"{buggy}/bin:{path}/bin:/usr/bin", CUDA_HOME=home)
    compare(XLA_FLAGS="", PATH=f"{path}/bin:/usr/bin", CUDA_HOME=home)
    if release >= "2.16" and release != "2.4":  # older ones abort if this machine has no ptxas of its own
        compare(PATH="/usr/bin", CUDA_HOME=home)


def without_toolkits(python):
    """A kernel's command that hides this machine's own CUDA, if it has one."""
    command = [str(python), "-m", "ipykernel_launcher"]
    if toolkits := {os.path.realpath(path) for path in (*glob.glob("/usr/local/cuda*"), *glob.glob("/opt/cuda"))}:
        if subprocess.run([need("unshare"), "-rm", "true"], capture_output=True).returncode:
            lacking("needs a mount namespace, to hide the CUDA toolkit")
        hide = "".join(f"mount -t tmpfs none {path} && " for path in toolkits)
        command = [need("unshare"), "-rm", "sh", "-c", f'{hide}exec "$@"', "sh", *command]
    return command[0], command[1:]


@pytest.mark.parametrize("release", ["2.10", "2.19"])
def test_a_missing_ptxas_can_be_supplied_at_any_stage(start, tmp_path, release):
    python = tensorflow(release)
    if release != "2.10":
        overlay = Overlay(tmp_path / "env", release)
        overlay.remove("nvidia/cuda_nvcc")
        python = overlay.python
    (tmp_path / "empty").mkdir()
    kernel = start(*without_toolkits(python), **{**arrange(tmp_path / "lib", release), "PATH": "/usr/bin:/bin"})
    run(kernel, f"%env PATH={tmp_path / 'empty'}\n%load_ext tfnbcheck\nfrom symptoms import *\nreach('imported')")
    if release == "2.10":  # there, it ends the process
        assert "Failed to launch ptxas" in kernel.run("in_fork(compile_with_xla)").value
        run(kernel, "reach('running')")
    else:
        assert "No PTX compilation provider" in kernel.run("compile_with_xla()").error
    assert "Fixed: Put ptxas" in run(kernel, "%tfcheck fix").shown
    run(kernel, "compile_with_xla()")
