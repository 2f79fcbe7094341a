"""What TensorFlow prints on a healthy run. The first kind that matches a record is its kind."""

from .base import Harmless

GPU_CREATED = "gpu-created"
# The lines of a protocol buffer in text form.
_PROTO = r"(?:  +\w+|op|input|device|attr|type_id|args|experimental_\w+)(?: \{|: \S.*)\s*$|\s*\}\s*$"
_NODE = r"(?s)(?!.*(?:\[Op:|Error|\.cc:)).*\[\["  # a line that only names the node

HARMLESS = (
    Harmless(
        "duplicate-factory",
        "cuDNN, cuFFT or cuBLAS factory registered twice",
        "Two of TensorFlow's own libraries register the same plug-in. The first registration is kept, and it works.",
        """
        Unable to register {cuDNN|cuFFT|cuBLAS|cuRAND|rocBLAS|rocFFT|MIOpen} factory
        Attempting to register factory for plugin
        """,
    ),
    Harmless(
        "duplicate-placer",
        "Computation placer already registered",
        "More than one of TensorFlow's libraries contains XLA. The second registration changes nothing.",
        "computation placer {already registered|creation function is already registered}",
    ),
    Harmless(
        "numa",
        "NUMA node unknown",
        "The machine does not say which CPU socket the GPU is connected to, so TensorFlow takes the first. That is "
        "right for machines with one socket, for virtual machines and for WSL.",
        """
        NUMA node read from SysFS had negative value
        could not open file to read NUMA node
        Could not identify NUMA node
        >Your kernel may {have been built without|not have been built with} NUMA support
        {ARM64|ARM|OS X|ARMV7} does not support NUMA
        Call to hwloc_set_{cpubind|membind}() failed
        """,
    ),
    Harmless(
        "tensorrt",
        "TensorRT not installed",
        "TensorRT is an optional tool that makes finished models faster. Training and ordinary prediction on the GPU "
        "do not use it.",
        """
        TF-TRT Warning
        Cannot dlopen some TensorRT libraries
        {Could not load dynamic library|Could not dlopen library} {libnvinfer*|nvinfer*}
        """,
    ),
    Harmless(
        "onednn",
        "oneDNN is on",
        "TensorFlow uses faster code on the CPU. It adds numbers in another order, which can change the last digits "
        "of a result.",
        """
        oneDNN custom operations are on
        oneDNN supports DT_ ... Falling back to the default Eigen-based implementation
        Experimental oneDNN custom operations are on
        """,
    ),
    Harmless(
        "cpu-instructions",
        "CPU has instructions that this build does not use everywhere",
        "This build must run on every machine, so it cannot rely on your CPU's newest instructions. The operations "
        "that take most of the time still use them.",
        """
        This TensorFlow binary is optimized
        >To enable {the following instructions|them in other operations|them in non-MKL-DNN operations}
        Your CPU supports instructions that this TensorFlow binary was not compiled to use
        The TensorFlow library wasn't compiled to use
        """,
    ),
    Harmless(
        "absl-startup",
        "Logging before absl is initialised",
        "The logging library says where its messages go.",
        """
        >WARNING: All log messages before absl::InitializeLog
        >WARNING: Logging before {InitGoogle|InitGoogleLogging|flag parsing}
        """,
    ),
    Harmless(
        GPU_CREATED,
        "GPU ready",
        "TensorFlow found the GPU and set it up.",
        """
        {Created|Creating} {device|TensorFlow device (}{/job: ... /device:GPU|/device:GPU|/gpu}:
        """,
    ),
    Harmless(
        "device-details",
        "Device details",
        "TensorFlow describes the hardware that it found.",
        """
        Found device ... with properties
        >{pciBusID|coreClock: ... coreCount:|totalMemory: ... freeMemory:|major: ... memoryClockRate}
        Adding visible gpu devices
        Device interconnect StreamExecutor with strength
        {Device peer to peer matrix|^DMA:|CPU Frequency:|Failed to get CPU frequency|Failed to find bogomips}
        Peer access not supported between device ordinals
        cannot enable peer access from device ordinal
        creating context when one is currently active
        A non-primary context ... exists before initializing the StreamExecutor
        Creating new thread pool with default inter op setting
        {Local device intra op parallelism threads|session inter op parallelism threads}
        Using CUDA malloc Async allocator
        Ignoring visible gpu device ... with core count
        TensorFloat-32 will be used for the matrix multiplication
        {Skipping GPU Fabric info retrieval|Ignore this message unless multi-node NVLink is used}
        {No NVML device handle. Skipping nvlink detection|GPU interconnect information not available}
        Nvml call failed with ... Assuming PCIe
        Could not get kernel mode driver version
        """,
        further_lines=r"(?:name|Total memory|Free memory): |.{0,99}gpu_device\.cc:\d+\] [\d\s:NY]*$",
    ),
    Harmless(
        "library-loaded",
        "Library loaded",
        "A CUDA library was found and opened.",
        """
        Successfully opened {dynamic|CUDA} library
        Loaded cuDNN version
        Failed to determine cuDNN version (Note that this is expected
        """,
    ),
    Harmless(
        "driver-details",
        "Driver details",
        "These lines only describe the driver. If there is a fault, it is in the line before them.",
        """
        Ignore above cudart dlerror
        retrieving CUDA diagnostic information
        ^hostname:
        {libcuda|kernel} reported version is
        kernel version seems to match DSO
        driver version file contents
        verbose logging is disabled. Rerun with verbose logging
        env: CUDA_VISIBLE_DEVICES=
        """,
        further_lines=r'GCC version: |"""$',
    ),
    Harmless(
        "xla-notice",
        "XLA started or compiled",
        "The XLA compiler reports its progress.",
        """
        XLA service ... {initialized for platform|executing computations on platform}
        ^StreamExecutor {device (|[}
        Compiled cluster using XLA
        Not creating XLA devices
        (One-time warning): Not using XLA:CPU for cluster
        Omitted potentially buggy algorithm
        {Trying algorithm ... is taking a while|The operation took}
        Constant folding an instruction is taking
        >This isn't necessarily a bug; constant-folding is inherently a trade-off
        >If you'd like to file a bug, run with envvar XLA_FLAGS
        All configs were filtered out because none of them sufficiently match the hints
        {TfrtCpuClient|PjRtCpuClient} {created|destroyed}
        Using BFC allocator
        XLA backend {allocating|will use up to}
        Very slow compile?
        Unexpectedly high number of iterations in HLO passes
        SetPriority unimplemented for this stream
        {Using the default device assignment|Using nvlink for parallel linking|Merging Dots in computation}
        Compiling {module|cluster} ... is taking
        Compiling ... configs for ... fusions on a single thread
        Loading XLA:CPU AOT result
        Using Simple allocator
        MetalClient destroyed
        checker is set to WARN, but no profile path specified
        GpuCompilationEnvironment of hlo_module
        """,
    ),
    Harmless(
        "xla-ignores",
        "XLA ignores an assertion or a seed",
        "Compiled functions skip `Assert` operations, and make random numbers in their own way. The model still runs.",
        """
        Ignoring Assert operator
        Using tf.random.uniform with XLA compilation will ignore seeds
        """,
    ),
    Harmless(
        "tool-search",
        "A tool was not in the first folder that was searched",
        "TensorFlow looks for `ptxas` in several folders. If none has it, TensorFlow prints another message.",
        """
        Call to CreateProcess failed. Error code: 2
        Start cannot spawn child process: No such file or directory
        SubProcess ended with return code: 0
        """,
    ),
    Harmless(
        "mlir-notice",
        "MLIR notices",
        "TensorFlow says which optional compiler steps and debugging tools are turned off.",
        """
        disabling MLIR crash reproducer
        MLIR V1 optimization pass is not enabled
        None of the MLIR optimization passes are enabled
        """,
    ),
    Harmless(
        "end-of-sequence",
        "End of a dataset",
        "A dataset reached its end. Every loop over a dataset finishes in this way.",
        """
        {OUT_OF_RANGE|Out of range}: End of sequence
        Local rendezvous {recv|send} item cancelled
        """,
        stray_lines=_NODE,
    ),
    Harmless(
        "placeholder-debug",
        "Placeholder DEBUG INFO",
        "TensorFlow tried a part of the graph without inputs while it optimised it, and then continued. Your own run "
        "is not affected.",
        """
        (DEBUG INFO) Executor start aborting ... You must feed a value for placeholder
        (DEBUG INFO) Executor start aborting ... CANCELLED
        """,
        stray_lines=_NODE,
    ),
    Harmless(
        "delay-kernel",
        "Delay kernel skipped or timed out",
        "XLA times several versions of an operation to choose the fastest. One measurement was a little less exact. "
        "The results are the same.",
        """
        Skipping the delay kernel
        Delay kernel timed out
        """,
    ),
    Harmless(
        "register-spill",
        "Registers spilled to local memory",
        "One version of an operation that XLA tried needs more registers than the GPU has. It is slower, but its "
        "results are correct.",
        "Registers are spilled to local memory",
        further_lines=r"\s*$",
    ),
    Harmless(
        "ptx-feature",
        "'+ptx85' is not a recognized feature",
        "The LLVM compiler is older than ptxas, so it uses an older version of PTX that both support.",
        """
        >is not a recognized feature for this target
        """,
    ),
    Harmless(
        "optimizer-fallback",
        "A graph optimisation was skipped",
        "An optional optimisation did not work for this graph, so TensorFlow runs the graph without it.",
        """
        {layout|remapper|model_pruner|constant_folding|dependency_optimizer|arithmetic_optimizer} failed:
        {function_optimizer|shape_optimizer|loop_optimizer|memory_optimizer|tfg_optimizer ... } failed:
        Skipping optimization due to error while loading function libraries
        Skipping loop optimization for Merge node with control input
        Error in PredictCost() for the op
        Optimization loop failed: CANCELLED
        Iteration = ... topological sort failed
        The graph couldn't be sorted in topological order
        Failed to run optimizer ArithmeticOptimizer
        {Number of eligible GPUs (core count|Starting new session|Optimization results for grappler item}
        {function_optimizer|constant_folding}: {Graph size after|function_optimizer did nothing}
        Converted ... nodes to float ... precision
        No whitelist ops found, nothing to do
        {PluggableGraphOptimizer|implementation_selector|auto_mixed_precision|pin_to_host_optimizer} failed:
        """,
    ),
    Harmless(
        "type-inference",
        "Type inference failed",
        "An optional check could not find the type of a value inside a `cond` or a loop. The graph runs without that "
        "check.",
        "Type inference failed. This indicates an invalid graph that escaped type checking",
        further_lines=_PROTO
        + r"|\s*$|\s*is neither a subtype nor a supertype|\s*(?:while inferring type|for Tuple type)",
    ),
    Harmless(
        "auto-shard",
        "Dataset sharded by element, not by file",
        "The dataset does not start from files, so each worker takes its share of the elements. No element is lost.",
        """
        AUTO sharding policy will apply DATA sharding policy
        In AUTO-mode, and switching to DATA-based sharding
        The `assert_cardinality` transformation is currently not handled by the auto-shard rewrite
        """,
        further_lines=_PROTO + r"|\. Consider either turning off auto-sharding",
    ),
    Harmless(
        "shuffle-buffer",
        "Filling the shuffle buffer",
        "`shuffle` reports progress when filling its buffer takes more than ten seconds.",
        """
        Filling up shuffle buffer
        Shuffle buffer filled
        """,
    ),
    Harmless(
        "dataset-notice",
        "A dataset was not read to its end",
        "The reading stopped early, as it does with `take`, with `break` and at the end of a program. The data that "
        "was read is complete.",
        """
        The calling iterator did not fully read the dataset being cached
        Error occurred when finalizing GeneratorDataset iterator: {Failed precondition|Cancelled}
        Skipping cancelled {enqueue|dequeue} attempt with queue not closed
        TFRecordDataset `buffer_size` is unspecified
        The default buffer size is ... which is overridden by the user specified
        Cannot {merge options|compute input sources} for dataset of type
        Cancelled: {Enqueue|Dequeue} operation was cancelled
        will not be optimized because the dataset does not implement
        """,
        stray_lines=_NODE,
    ),
    Harmless(
        "memory-patch",
        "Freed memory is given back sooner",
        "`tf.data` has told the C library to return unused memory to the system. Nothing was wrong.",
        "Memory patch applied: M_TRIM_THRESHOLD",
    ),
    Harmless(
        "other-platforms",
        "JAX found no TPU or AMD card",
        "JAX tries every kind of device when it starts, and uses those that it finds.",
        ">Unable to initialize backend {tpu|tpu_driver|rocm|plugin}",
    ),
    Harmless(
        "mediapipe",
        "MediaPipe started",
        "MediaPipe reports its graphics settings, and optional features that its models do not need.",
        """
        Feedback manager requires a model with a single signature inference
        {Successfully initialized EGL|^GL version:}
        Using NORM_RECT without IMAGE_DIMENSIONS
        Sets FaceBlendshapesGraph acceleration to xnnpack by default
        """,
    ),
    Harmless(
        "newer-attribute",
        "A graph has an attribute that this runtime does not know",
        "The attribute is an optional hint, and is ignored.",
        "^NodeDef mentions attribute ... which is not in the op definition",
    ),
    Harmless(
        "unknown-op-kernel",
        "Code for an operation that is not loaded",
        "TensorFlow 1.0 for Windows has the code for some `contrib` operations, but not the operations themselves. "
        "Nothing uses that code.",
        "^OpKernel (op: ... for unknown op",
    ),
    Harmless(
        "image-warning",
        "An image has unusual metadata",
        "The decoder skipped a bad colour profile or some extra bytes, and decoded the picture.",
        """
        PNG warning: iCCP
        >Corrupt JPEG data: ... extraneous bytes before marker
        """,
    ),
    Harmless(
        "metal",
        "Metal plug-in started",
        "tensorflow-metal found the Mac's GPU. \"0 MB memory\" only means that the GPU shares the Mac's RAM.",
        """
        >{Metal device set to|systemMemory: ... GB|maxCacheSize: ... GB}
        Plugin optimizer for device_type GPU is enabled
        JAX Apple GPU support is experimental
        Platform METAL is experimental
        """,
    ),
    Harmless(
        "memory-growth",
        "Memory growth set by a variable",
        "`TF_FORCE_GPU_ALLOW_GROWTH` is set, and TensorFlow obeys it.",
        "Overriding {allow_growth|orig_value} setting because the TF_FORCE_GPU_ALLOW_GROWTH",
    ),
    Harmless(
        "profiler-notice",
        "Profiler started or stopped",
        "The profiler reports its progress. TensorBoard's callback can start it, unless `profile_batch=0` is set.",
        """
        Profiler session {initializing|started|collecting data|tear down}
        Profiler found ... GPUs
        {GpuTracer has collected|CUPTI activity buffer flushed|Collecting XSpace to repository}
        Dumped {gzipped tool data|tool data} for
        >Dumped tool data for
        Creating directory: ... profile*
        Fail to use per-thread activity buffer
        Can't import tensorflow.python.profiler.trace
        expected and harmless if another subscriber already set it
        ^Invalid GPU compute capability
        """,
        further_lines=r"\s*$",
    ),
    Harmless(
        "saved-model",
        "Saving, loading or converting a model",
        "SavedModel and the TensorFlow Lite converter report their progress.",
        """
        Reading {SavedModel from|SavedModel debug info|meta graph with tags}
        {Restoring SavedModel bundle|Running initialization op on SavedModel bundle}
        SavedModel load for tags ... Status: success
        Ignored {output_format|drop_control_dependency|change_concat_input_ranges}
        >fully_quantize:
        Estimated count of arithmetic ops
        Sets are not currently considered sequences
        >INFO: {Created TensorFlow Lite|Initialized TensorFlow Lite runtime}
        Fingerprint not found. Saved model loading will continue
        Following operations are not supported by GPU delegate
        >Attempting to use a delegate that only supports static-sized tensors
        """,
    ),
    Harmless(
        "cloud-credentials",
        "No Google Cloud credentials",
        "TensorFlow looked for credentials, found none, and reads public `gs://` files without them.",
        "All attempts to get a Google authentication bearer token failed",
    ),
    Harmless(
        "server-started",
        "Distributed server started",
        "The cluster's gRPC server reports its addresses.",
        """
        Initialize GrpcChannelCache for job
        Started server with target: grpc
        """,
    ),
    Harmless(
        "shutdown",
        "An object was freed after TensorFlow had shut down",
        "When Python exits, it frees objects in any order, and ignores this error. The program had already finished "
        "its work.",
        ">Exception ignored in: ... {Session|Buckets|Scoped*|AtomicFunction|Deleter|Pool} ... __del__",
        stray_lines=r"(?s).*(?:Traceback \(most|NoneType. object)",
    ),
    Harmless(
        "python-notice",
        "Notices from TensorFlow's Python side",
        "They say that a feature will be removed later, or that an optional step was skipped. The code runs as before.",
        """
        AutoGraph could not transform
        Entity ... could not be transformed and will be executed as-is
        Protobuf gencode version ... is exactly one major version older
        Found untraced functions such as
        Cause: module gast has no attribute
        The name tf. ... is deprecated. Please use
        Do not pass an input_shape/input_dim argument to a layer
        Your PyDataset class should call super
        the compiled metrics have yet to be built
        You are saving your model as an HDF5 file
        triggered tf.function retracing
        pkg_resources is deprecated as an API
        tf.lite.Interpreter is deprecated
        """,
    ),
)
