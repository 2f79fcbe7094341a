"""XLA was asked to compile something that only TensorFlow's own runtime can run."""

from .base import Rule

RULES = (
    Rule(
        "xla-op-unsupported",
        "XLA cannot compile an operation of this model",
        "On a GPU, Keras 3 compiles every model with XLA by default. XLA does not support every operation, and it "
        "must know every shape in advance. So a model that works on the CPU or with Keras 2 can fail here.",
        "Pass `jit_compile=False` to `model.compile`, or to the `tf.function` that has `jit_compile=True`.",
        link="xla",
        broken="""
            Detected unsupported operations when trying to compile graph
            No registered ... OpKernel for XLA_GPU_JIT devices
        """,
        # Keras does not turn XLA on for the CPU: there the user's own line has asked for it.
        unless="{XLA_CPU_JIT|XLA_TPU_JIT}",
        in_saved_logs="""
            XLA compilation requires {a fixed|that operator arguments}
            must be a compile-time constant
            Support for TensorList crossing the XLA/TF boundary is not implemented
            Trying to access resource ... located in device ... from device
        """,
    ),
)
