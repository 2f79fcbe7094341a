"""How Windows finds a DLL, and what else only Windows can tell."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from typing import Any, Mapping

from ..model.facts import Process
from . import files

# CUDA 11 ships CUPTI under a name of its own, which is not the one that is asked for.
_SHIPPED_AS = {"cupti64_110.dll": "cupti64_2020.1.", "cupti64_112.dll": "cupti64_2020.3."}


def _system(name: str) -> Any:
    return getattr(ctypes, "WinDLL")(name)  # noqa: B009 (it exists only on Windows)


class Windows:
    driver = "nvcuda.dll"
    nvml = "nvml.dll"
    cuda_names = r"cu\w+64_|cupti|nvcuda\.|nvml\.|zlibwapi\."

    def file(self, name: str, suffix: str) -> str:
        return f"{name}{suffix}.dll"

    def version(self, suffix: str) -> str:
        digits = suffix.rpartition("_")[2]  # 64_112 is 11.2
        return f"{digits[:-1]}.{digits[-1]}" if len(digits) > 1 else digits

    def loaded(self, only: re.Pattern[str]) -> Mapping[str, str]:
        kernel = _system("kernel32")
        modules, size, path = (ctypes.c_void_p * 4096)(), ctypes.c_ulong(), ctypes.create_unicode_buffer(32768)
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
        found: dict[str, str] = {}
        for module in modules[: size.value // ctypes.sizeof(ctypes.c_void_p)]:
            kernel.GetModuleFileNameW(ctypes.c_void_p(module), path, len(path))
            name = os.path.basename(path.value).lower().replace("cublaslt", "cublasLt")
            if only.match(name):
                found.setdefault(name, path.value)
        return found

    def needs(self, path: str) -> tuple[str, ...]:
        return ()

    def find(self, file: str, process: Process, opener: str | None) -> str | None:
        """The standard search order. Unlike Linux's, it reads the variable anew each time."""
        windows = process.env.get("SYSTEMROOT", r"C:\Windows")
        folders = [sys.base_prefix, os.path.join(windows, "System32"), windows, "."]
        folders += filter(None, process.env.get("PATH", "").split(";"))
        if file == self.nvml:  # where drivers kept it until 2019
            folders.append(os.path.join(_programs(process), "NVIDIA Corporation", "NVSMI"))
        names = [file, "cupti.dll"] if file.startswith("cupti") else [file]
        paths = (os.path.join(folder, name) for name in names for folder in folders)
        return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)

    def copies(self, file: str, process: Process) -> list[str]:
        drive = process.env.get("SYSTEMDRIVE", "C:") + "\\"
        cudnn = files.children(os.path.join(_programs(process), "NVIDIA", "CUDNN"))
        roots = [*self.toolkits(process), *cudnn, os.path.join(drive, "tools", "cuda"), os.path.join(drive, "cuda")]
        folders = [os.path.join(root, part) for root in roots for part in ("bin", r"extras\CUPTI\lib64", "dll_x64")]
        # cuDNN's installer makes a folder for each CUDA version; a copy on PATH can be behind a bad one.
        folders += [folder for root in cudnn for folder in files.children(os.path.join(root, "bin"), "1")]
        folders += filter(None, process.env.get("PATH", "").split(";"))
        if file == "zlibwapi.dll":
            folders += [os.path.join(folder, "torch", "lib") for folder in files.import_folders()]
        paths = [os.path.join(folder, file) for folder in folders]
        paths += [
            path for folder in folders if file in _SHIPPED_AS for path in files.children(folder, _SHIPPED_AS[file])
        ]
        return list({path.lower(): path for path in map(os.path.abspath, paths) if os.path.isfile(path)}.values())

    def toolkits(self, process: Process) -> list[str]:
        named = [value for name, value in sorted(process.env.items()) if name.startswith(("CUDA_PATH", "CUDA_HOME"))]
        installed = files.children(os.path.join(_programs(process), "NVIDIA GPU Computing Toolkit", "CUDA"))
        conda = [os.path.join(prefix, part) for prefix in (process.prefix, sys.base_prefix) for part in ("Library", "")]
        return list(dict.fromkeys([*files.wheels(), *conda, *named, *reversed(installed)]))


def _programs(process: Process) -> str:
    return process.env.get("PROGRAMFILES", r"C:\Program Files")


def has_avx() -> bool:
    return bool(_system("kernel32").GetEnabledXStateFeatures() & 0x4)  # XSTATE_MASK_AVX


def has_card() -> bool:
    """Whether an NVIDIA device is plugged in, even one that has no driver and so no device class."""
    manager, size = _system("cfgmgr32"), ctypes.c_ulong()
    by_enumerator_and_present = 0x001 | 0x100
    if manager.CM_Get_Device_ID_List_SizeW(ctypes.byref(size), "PCI", by_enumerator_and_present):
        return False
    names = ctypes.create_unicode_buffer(size.value + 1)
    manager.CM_Get_Device_ID_ListW("PCI", names, size, by_enumerator_and_present)
    return "VEN_10DE" in "".join(names[:]).upper()
