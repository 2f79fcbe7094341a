"""Signs that something failed although the record is not at level E or F. With no cause, they are `unexplained`."""

FAILURES = """
    OP_REQUIRES failed
    {Local rendezvous is aborting|Executor start aborting|BaseCollectiveExecutor::StartAbort}
    {INVALID_ARGUMENT|FAILED_PRECONDITION|RESOURCE_EXHAUSTED|UNIMPLEMENTED|PERMISSION_DENIED}:
    {DEADLINE_EXCEEDED|ALREADY_EXISTS|UNAUTHENTICATED}:
    {Invalid argument|Failed precondition|Resource exhausted|Permission denied}:
    ^{INTERNAL|UNKNOWN|NOT_FOUND|Not found|UNAVAILABLE|ABORTED}:
    {InvalidArgumentError|InternalError|NotFoundError|UnknownError|UnimplementedError|FailedPreconditionError}
    {ValueError|TypeError|AttributeError|RuntimeError|ImportError|ModuleNotFoundError|KeyError|IndexError}
    [[ ... node ... ]]
    Detected at node
    Check failed
    {CUDA_ERROR|CUPTI_ERROR|CUDNN_STATUS|CUBLAS_STATUS|CUSOLVER_STATUS|CUSPARSE_STATUS}
    {CUDA|cuDNN|cuBLAS} error
    {undefined symbol|Symbol not found|cannot open shared object file|DLL load failed|Could not load library}
    Could not load dynamic library
    {No module named|cannot import name|has no attribute}
    Failed to load the native TensorFlow runtime
    {Incompatible shapes|is incompatible with the layer|Input to reshape is a tensor with|Op type not registered}
    {No OpKernel was registered|Cannot assign a device|No gradients provided|Failed to convert a NumPy array}
    {Shapes ... are incompatible|Dimensions must be equal|Matrix size-incompatible|must be broadcastable}
    You must feed a value for placeholder
    {Error response from daemon|core dumped}
    Process finished with exit code {1|2|3|-}
    returned non-zero exit status
"""
