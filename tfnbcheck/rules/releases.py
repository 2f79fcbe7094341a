"""The releases that can be recommended, newest first. Each is the newest for some card, driver, system or Python.

The Pythons and systems are those in the wheels' names. The cards are those for which both the wheel and its cuDNN hold
code. `benchmarks/recommendations.py` installs or resolves every row: run it after any change here.

Left out on purpose: 2.21.0 and 2.16.1, which do not find their own CUDA wheels, so that they list no GPU.
"""

from __future__ import annotations

from typing import Mapping, NamedTuple, Tuple

from ..model.versions import numbers

Version = Tuple[int, ...]

LINUX, ARM_LINUX = ("linux", "x86_64"), ("linux", "aarch64")
WINDOWS = ("windows", "x86_64")
MAC, INTEL_MAC = ("macos", "arm64"), ("macos", "x86_64")
FIRST_DRIVER = {10: 410, 11: 450, 12: 525, 13: 580}  # for each major version of CUDA
OLDEST_CARD = (3, 5)  # TensorFlow does not even list an older one
BLACKWELL = (10, 0)  # the compute capability from which the B200 and the RTX 50 cards count
FIRST_WITH_CUDA_EXTRA = (2, 14)  # `tensorflow[and-cuda]`
FIRST_WITH_KERAS_3 = (2, 16)
FIRST_WITH_NUMPY_2 = (2, 18)
FIRST_FOR_BLACKWELL = (2, 21)  # a driver can compile all of its kernels for those cards


def is_before(version: Version, limit: Version) -> bool:
    """False for a version that is not known, which is empty."""
    return bool(version) and version < limit


class Pin(NamedTuple):
    requirement: str
    why: str = ""


class Cuda(NamedTuple):
    """How a release uses NVIDIA's cards."""

    version: Version
    oldest_card: Version
    newest_card: Version | None = None  # None if later cards can run its PTX
    platform: tuple[str, str] = LINUX
    extra: str = "[and-cuda]"
    wheels: tuple[str, ...] = ()  # in place of the extra
    picks_cudnn: bool = False  # the extra takes the newest cuDNN, whichever cards that supports
    remark: str = ""

    @property
    def first_driver(self) -> int:
        is_later_on_windows = self.platform == WINDOWS and self.version[0] == 11
        return 452 if is_later_on_windows else FIRST_DRIVER[self.version[0]]

    def runs_on(self, card: Version) -> bool:
        return self.oldest_card <= card <= (self.newest_card or card)


class Release(NamedTuple):
    version: str
    pythons: tuple[Version, Version]  # the oldest and the newest
    platforms: Mapping[tuple[str, str], Version]  # each with the oldest glibc or macOS
    cuda: Cuda | None = None
    pins: tuple[Pin, ...] = ()
    limits_numpy: bool = True  # it declares the limit that it needs
    metal: str = ""  # the tensorflow-metal that loads into it

    @property
    def name(self) -> str:
        return f"TensorFlow {self.version}"

    @property
    def series(self) -> Version:
        return numbers(self.version)[:2]

    def runs_with(self, python: Version) -> bool:
        return self.pythons[0] <= python <= self.pythons[1]


# No wheel runs without AVX, and conda-forge's 2.18.0 and 2.19.1 stop at a BMI2 instruction.
LAST_CONDA_WITHOUT_AVX = (2, 17)
CONDA_WITHOUT_AVX = '-c conda-forge "tensorflow={}.{}=cpu*"'.format(*LAST_CONDA_WITHOUT_AVX)
NEW_CUDNN, FIRST_CARD_OF_NEW_CUDNN = "9.11", (7, 5)  # it dropped Maxwell, Pascal and Volta
OLD_CARDS_CUDNN = f"nvidia-cudnn-cu12<{NEW_CUDNN}"
TESTED_CUDNN = Pin("nvidia-cudnn-cu12<9.30")
_TESTED_KERAS = Pin("keras<3.17")
_MISSES_CUPTI = (
    "This release does not find the profiler's library, CUPTI. To profile, run `%tfcheck fix` before TensorFlow is "
    "imported."
)
# Those of 2.14's `and-cuda` extra, less TensorRT, which it does not need and which has no wheel for Python 3.11.
_CUDA_11_WHEELS = (
    "nvidia-cublas-cu11==11.11.3.6",
    "nvidia-cuda-cupti-cu11==11.8.87",
    "nvidia-cuda-nvcc-cu11==11.8.89",
    "nvidia-cuda-runtime-cu11==11.8.89",
    "nvidia-cudnn-cu11==8.7.0.84",
    "nvidia-cufft-cu11==10.9.0.58",
    "nvidia-curand-cu11==10.3.0.86",
    "nvidia-cusolver-cu11==11.4.1.48",
    "nvidia-cusparse-cu11==11.7.5.86",
    "nvidia-nccl-cu11==2.16.5",
)

NEWEST = Release(
    "2.22.1",
    ((3, 10), (3, 14)),
    {LINUX: (2, 27), ARM_LINUX: (2, 27), WINDOWS: (), MAC: (12, 0)},
    Cuda((12,), (6, 0), picks_cudnn=True),
    (_TESTED_KERAS,),
    limits_numpy=False,
)
LAST_WITH_METAL = Release("2.19.1", ((3, 9), (3, 12)), {MAC: (12, 0)}, pins=(_TESTED_KERAS,), metal="1.2.0")
LAST_ON_WINDOWS_GPUS = Release(
    "2.10.1",
    ((3, 7), (3, 10)),
    {WINDOWS: ()},
    Cuda(
        (11,),
        (3, 5),
        (8, 9),
        WINDOWS,
        extra="",
        remark="No later release can use a GPU on Windows without WSL2. This one also needs CUDA 11.2 and cuDNN 8.1, "
        "which the command does not install. Download them from NVIDIA's archive.",
    ),
    limits_numpy=False,
)
RELEASES = (
    NEWEST,
    Release(
        "2.20.0",
        ((3, 9), (3, 13)),
        {LINUX: (2, 17), ARM_LINUX: (2, 17), WINDOWS: ()},
        Cuda((12,), (6, 0), (9, 0), picks_cudnn=True),
        (_TESTED_KERAS,),
        limits_numpy=False,
    ),
    LAST_WITH_METAL,
    Release(
        "2.16.2",
        ((3, 9), (3, 12)),
        {LINUX: (2, 17), INTEL_MAC: (10, 15)},
        Cuda((12,), (5, 0), (9, 0), remark=_MISSES_CUPTI),
        (Pin("keras==3.10.0", "Keras stays at 3.10.0, because Keras 3.16 cannot save a model with this release."),),
    ),
    Release(
        "2.14.1",
        ((3, 9), (3, 11)),
        {LINUX: (2, 17)},
        Cuda((11,), (3, 5), (8, 9), extra="", wheels=_CUDA_11_WHEELS, remark=_MISSES_CUPTI),
    ),
    # For Python 3.8. It does not look in NVIDIA's wheels, and 2.13.1 lacks a wheel for some systems.
    Release(
        "2.13.0",
        ((3, 8), (3, 11)),
        {LINUX: (2, 17), ARM_LINUX: (2, 17), WINDOWS: (), MAC: (12, 0), INTEL_MAC: (10, 15)},
    ),
    LAST_ON_WINDOWS_GPUS,
)
