"""Native log lines, one of each sort."""

HARMLESS = "2031-05-06 07:08:09.101112: W tensorflow/compiler/tf2tensorrt/utils/py_utils.cc:38] TF-TRT Warning: Could not find TensorRT\n"
PROBLEM = "E0000 00:00:1900000000.000001      42 cuda_dnn.cc:522] Loaded runtime CuDNN library: 9.2.0 but source was compiled with: 9.10.0.\n"
SYMPTOM = "W0000 00:00:1900000000.000002      42 op_kernel.cc:1] OP_REQUIRES failed at xla_ops.cc:1 : FAILED_PRECONDITION: DNN library initialization failed.\n"
UNKNOWN = "W0000 00:00:1900000000.000003      42 new_thing.cc:7] A warning from next year's release\n"
OUT_OF_MEMORY = "W0000 00:00:1900000000.000004      42 op_kernel.cc:1] OP_REQUIRES failed at matmul_op.cc:1 : RESOURCE_EXHAUSTED: OOM when allocating tensor with shape[8192,8192] and type float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc\n"
