"""The GPU was set up, and failed while it worked."""

from ..model.messages import Lifetime
from .advice import running as advice
from .base import Rule, native_only
from .wording import env

RULES = (
    Rule(
        "cuda-after-fork",
        "A forked process tried to use CUDA",
        "A process that was made with `fork` cannot use CUDA if its parent had already used the GPU. On Linux before "
        "Python 3.14, `multiprocessing` makes its workers with `fork` by default.",
        'Use `multiprocessing.get_context("spawn")`, or import TensorFlow only inside the workers.',
        broken="""
            {CUDA_ERROR_NOT_INITIALIZED|cudaErrorInitializationError}
            cuInit: UNKNOWN ERROR (3)
            {cudaGetDevice() failed.|on GPU ... failed.} Status: initialization error
        """,
    ),
    Rule(
        "gpu-fault",
        "A computation on the GPU crashed",
        'After this, every other CUDA call in the process fails too. "Illegal address" or "launch failed" comes from '
        "a bug in GPU code, from libraries that do not match, or from unstable hardware. A time-out means that the "
        "computation took too long for a GPU that also runs a display. An ECC error means that the GPU's memory is "
        "faulty.",
        "Restart the kernel, and try a smaller batch. To find the operation that fails, run "
        f"{env('CUDA_LAUNCH_BLOCKING', '1')} before TensorFlow is imported. For a time-out, use a GPU without a "
        "display. For ECC errors or random crashes, check `nvidia-smi -q` and `dmesg`, and remove any overclocking.",
        link="gpu",
        lifetime=Lifetime.PROCESS,
        broken="""
            CUDA_ERROR_{ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS|LAUNCH_FAILED|LAUNCH_TIMEOUT}
            CUDA_ERROR_{ECC_UNCORRECTABLE|HARDWARE_STACK_ERROR|INVALID_PC|INVALID_ADDRESS_SPACE|NVLINK_UNCORRECTABLE}
            an illegal {memory access|instruction} was encountered
            {unspecified launch failure|the launch timed out and was terminated|uncorrectable ECC error}
            {GPU has fallen off the bus|GPU is lost}
            {CUDA_ERROR_ASSERT|cudaErrorIllegalAddress|cudaErrorLaunchFailure|misaligned address}
            command buffer exited with error status
        """,
        symptoms="""
            {Unexpected Event status|Error polling for event status|GPU sync failed}
            {CUDNN_STATUS_EXECUTION_FAILED|CUBLAS_STATUS_EXECUTION_FAILED|cuDNN launch failure}
        """,
        unless="{torch|/pytorch/|RuntimeError: CUDA error|cupy}",
        explains=("nccl-failure",),
    ),
    Rule(
        "gpu-wrong-results",
        "The GPU's results differ from the CPU's",
        "`%tfcheck verify` ran the same computation on both, and got different answers. So you cannot trust anything "
        "that was trained on this GPU. The driver or a CUDA library is damaged or has the wrong version, or the card "
        "is faulty.",
        "Install the driver and TensorFlow's CUDA wheels again, and remove any overclocking. Then run `%tfcheck "
        "verify` again. If the results still differ, test the card with another program.",
        link="gpu",
        reads=native_only,
        broken="verify: ... differs from the CPU",
    ),
    Rule(
        "nccl-failure",
        "NCCL failed, so the GPUs cannot exchange data",
        "`MirroredStrategy` uses the NCCL library by default. Builds for Windows do not have it. On Linux, it fails "
        "if there is too little shared memory, if the GPUs cannot reach each other directly (peer-to-peer), or if the "
        "library is missing.",
        "Pass `cross_device_ops=tf.distribute.HierarchicalCopyAllReduce()` or `ReductionToOneDevice()` to the "
        f"strategy. On Linux, {env('NCCL_DEBUG', 'INFO')} makes NCCL print the reason. For more shared memory, add "
        "`--shm-size=1g` in Docker or Podman. In Kubernetes, mount an `emptyDir` with `medium: Memory` at `/dev/shm`.",
        link="libraries",
        broken="""
            {No OpKernel was registered to support Op|Op type not registered|No registered} {NcclAllReduce|NcclReduce}
            Error invoking NCCL
            NCCL: {unhandled|internal error|invalid usage|Unable to load NCCL library}
            NCCL {operation ... failed|WARN|failure|error}
            nccl* ... {unhandled system error|unhandled cuda error}
            {ncclCommInitRank|ncclAllReduce|ncclCommInitAll} failed
            libnccl.so ... cannot open shared object file
            {NcclAllReduce|NcclManager} ... {unhandled|internal error|invalid argument}
            Unable to load NCCL library
        """,
        unless="{torch|ProcessGroupNCCL|NCCL WARN Failed to open libibverbs}",
        advise=advice.nccl,
    ),
)
