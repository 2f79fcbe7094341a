"""The GPU or the machine runs out of memory."""

from __future__ import annotations

from typing import Iterator

from ..model.facts import Facts
from ..model.fixes import Fix
from ..model.footprint import Footprint
from ..model.runs import size
from . import allocations
from .advice import memory as advice
from .base import Evidence, Note, Rule
from .occupancy import in_the_way, is_full, make_room, named, why_one_is_enough
from .wording import env

HOST_MEMORY = "host-memory-pressure"
OUT_OF_MEMORY = "gpu-out-of-memory"
_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"


def _card_full(facts: Facts) -> Note | None:
    full = in_the_way(facts, is_full)
    if not full:
        return None
    who = (
        "`%tfcheck` shows which processes hold the memory. An idle notebook keeps its GPU memory until it is shut down."
    )
    if way_out := why_one_is_enough(facts):
        title = f"Other processes have filled {named(full)}"
        return Note("degraded", title, f"{way_out} {who}")
    free = max(gpu.memory_free or 0 for gpu in full) >> 20
    subject = f"Your {full[0].name} has" if len(full) == 1 else f"{named(full)} have"
    detail = f"Other processes hold the rest, so {facts.release_name} may fail to start. {who}"
    return Note("degraded", f"{subject} only {free} MiB free", detail)


def _make_room(facts: Facts) -> Iterator[Fix]:
    return make_room(facts, _GROWTH, "true")


def _on_host(seen: Evidence, facts: Facts | None) -> Note | None:
    """The 10% warning is printed for any large tensor; in a live kernel that is not worth a card."""
    if facts and all("MemoryError" in line for line in seen.text.splitlines()):
        return Note("harmless")  # NumPy's own error says it all
    return Note(quiet=True) if facts and seen.severity == "degraded" and "10%" in seen.text else None


def killed(last: Footprint, was_counted: bool | None) -> Note:
    """It has a severity only if RAM is the cause. `was_counted`: the system has since killed a process for RAM."""
    limit = "that its container or job allows" if last.is_confined else "that this machine has"
    detail = f"When last measured, it used {size(last.used)} of the {size(last.limit)} {limit}."
    is_near_limit = last.used >= 0.8 * last.limit
    if was_counted:
        rest = "" if is_near_limit else " After that it grew quickly, or other processes held the rest."
        return Note("broken", "The system killed it because RAM ran out", detail + rest)
    if is_near_limit:
        return Note("broken", "It was killed with its RAM nearly full", detail)
    return Note(detail=detail)


def _in_numbers(seen: Evidence, _: Facts | None) -> Note:
    """A living kernel knows more, and adds that later."""
    if seen.severity == "degraded":
        detail = (
            "A request for GPU memory was refused. If the program continued, it only used a slower method that needs "
            "less memory."
        )
        return Note(title="The GPU is short of memory", detail=detail)
    allocation = allocations.read(seen.text, seen.text)
    detail = allocations.request(allocation)
    if "Dsttensorisnotinitialized" in seen.flat:
        detail += ' "Dst tensor is not initialized" means that an array was too large to be copied to the GPU.'
    return Note(title=allocations.title(allocation), detail=detail.strip())


_HOST = "{allocator cpu|allocator mklcpu|gpu_host_bfc|cuda_host_bfc|Allocator (mklcpu)|Allocator (cpu)|on host:}"
_HOST += "\nOut of memory allocating"  # the words of JAX's CPU client

RULES = (
    Rule(
        HOST_MEMORY,
        "The machine's RAM is running out",
        'This is about ordinary memory, not the GPU\'s. The message "exceeds 10% of free system memory" only reports '
        "a large tensor, and 10% is not a limit. But if the RAM does run out, the system kills the process without a "
        "message.",
        "Use smaller batches and shuffle buffers. Read the data piece by piece with `tf.data`, and not as one array. "
        "Do not `cache()` a dataset that is larger than the RAM. In WSL or Docker, raise the memory limit.",
        broken="""
            OOM when allocating ... {allocator cpu|allocator mklcpu|gpu_host_bfc|cuda_host_bfc}
            Allocator ({mklcpu|cpu|gpu_host_bfc|cuda_host_bfc}) ran out of memory
            {std::bad_alloc|Out of memory: Killed process|OOMKilled|oom-kill}
            Your session crashed after using all available RAM
            Your notebook tried to allocate more memory than is available
            The paging file is too small for this operation to complete
            {exceeded memory limit|Exceeded job memory limit|Cannot allocate memory}
            {oom_kill event|srun: error: ... Out Of Memory|due to the node running low on memory}
            {LLVM ERROR: out of memory|Unable to allocate section memory|Out of memory allocating}
        """,
        degraded="""
            Allocation of ... exceeds 10% of {free |}system memory
            could not allocate pinned host memory
            failed to alloc ... bytes on host
            Failed to allocate ... {of pinned host memory|of host memory pinned}
        """,
        symptoms="""
            MemoryError: Unable to allocate
        """,
        explains=("kernel-crashed", "native-dll-load-failed"),
        refine=_on_host,
        advise=advice.on_the_host,
    ),
    Rule(
        "gpu-memory-at-init",
        "The GPU had no memory left for CUDA's own libraries",
        "CUDA, cuDNN or cuBLAS could not start. By default, TensorFlow takes nearly all of the card's memory at once. "
        "Either it left no memory for them, or another process (often another notebook) already holds the memory.",
        "Stop other notebooks and programs that use the GPU (`nvidia-smi` lists them). Then restart the kernel, with "
        f"{env(_GROWTH, 'true')} set before TensorFlow is imported.",
        link="gpu",
        broken="""
            {Could not create cudnn handle|failed to create cublas handle|failed to create cublasLt handle}
            {CUBLAS_STATUS_ALLOC_FAILED|CUDNN_STATUS_ALLOC_FAILED}
            {implicit initialization on GPU|cudaSetDevice() on GPU|cudaGetDevice() failed} ... out of memory
            {cuDevicePrimaryCtxRetain|failed initializing StreamExecutor} ... CUDA_ERROR_OUT_OF_MEMORY
            Bad StatusOr access ... CUDA_ERROR_OUT_OF_MEMORY
            Failed to create cuSolverDN instance
            cudnn library could not create a handle
        """,
        symptoms="""
            Failed to get convolution algorithm
            Blas {GEMM|xGEMM|SGEMM|xGEMMBatched|xGEMV} launch failed
            {attempting to perform BLAS operation using StreamExecutor without BLAS support|No BLAS support for stream}
            {Possibly insufficient driver version|could not destroy cudnn handle|Fail to find the dnn implementation}
            Check failed: stream->parent()->GetConvolveAlgorithms
            {CUBLAS_STATUS_NOT_INITIALIZED|Failure to initialize cublas may be due to OOM}
            {This is probably because cuDNN failed to initialize|There was an error before creating cudnn handle}
            Failed to initialize BLASLT support
        """,
        unless="{torch|/pytorch/|cublasCreate(handle)}",
        explains=("cudnn-version-mismatch",),
        forecast=_card_full,
        remedy=_make_room,
        advise=advice.at_start,
    ),
    Rule(
        OUT_OF_MEMORY,
        "The model or the data does not fit in the GPU's memory",
        "There was no room for a tensor on the GPU.",
        "Lower the batch size, or use mixed precision. Give large arrays to the model in batches, through `tf.data` "
        "or a generator. To free the memory of earlier models, restart the kernel. Also stop other notebooks and "
        "programs that use the GPU.",
        link="gpu",
        broken="""
            OOM when allocating
            Dst tensor is not initialized
            {ResourceExhaustedError|RESOURCE_EXHAUSTED|Resource exhausted} ... {failed to allocate|Out of memory}
            Out of memory while trying to allocate
            ran out of memory trying to allocate ... {rounded to|Current allocation summary|See logs for memory state}
            BFCAllocator dump for GPU
            ^If the cause is memory fragmentation maybe the environment variable
            cuMemAllocAsync failed to allocate
            EigenAllocator for GPU ran out of memory
            If you want to see a list of allocated tensors when OOM happens
            Underlying backend ran out of memory
            CUDNN failed to allocate the scratch space
        """,
        degraded="""
            ran out of memory trying to allocate
            failed to allocate ... {from device|bytes)} ... {CUDA_ERROR_OUT_OF_MEMORY|out of memory}
            Garbage collection: deallocate free memory regions
            Can't reduce memory use below
            The byte size of input/output arguments ... exceeds the base limit
            The caller indicates that this is not a failure, but
        """,
        symptoms="""
            {CUDA_ERROR_OUT_OF_MEMORY|ResourceExhaustedError}
            {Total Chunks: ... Chunks in use|InUse at ... of size|Sum Total of in-use chunks|Chunks of size}
            No algorithm worked
        """,
        unless=f"{_HOST}\n{{torch|Too many open files|No space left on device|.tempstate|Bad StatusOr access}}",
        refine=_in_numbers,
        further_lines=r"Current allocation summary|$|Hint: If you want to see a list of allocated"
        r"|(?:Limit|InUse|MaxInUse|NumAllocs|MaxAllocSize|\w*Reserved|LargestFreeBlock):"
        r"|.{0,200}bfc_allocator\.cc:\d+\] (?!Allocator|Garbage)",
        advise=advice.on_the_gpu,
    ),
)
