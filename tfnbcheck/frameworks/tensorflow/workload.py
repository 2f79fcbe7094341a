"""What `verify` runs in a child process. Run by path, so it imports nothing of the package."""

from __future__ import annotations

import ctypes
import json
import os
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any


def say(**step: object) -> None:
    print("\n" + json.dumps(step), flush=True)


def main(request: dict[str, Any]) -> None:
    sys.path[:] = request["path"]
    for path in request["preload"]:
        ctypes.CDLL(path)
    import tensorflow as tf

    np: Any = sys.modules["numpy"]
    device = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"
    say(device=device)
    tf.config.set_soft_device_placement(False)
    random = np.random.RandomState(0)
    left, right = random.rand(2, 64, 64).astype("float32")
    image, kernel = random.rand(1, 16, 16, 4).astype("float32"), random.rand(3, 3, 4, 8).astype("float32")

    def matmul() -> tuple[Any, Any]:
        return tf.matmul(left, right), left @ right

    def convolution() -> tuple[Any, Any]:
        expected = sum(image[:, y : y + 14, x : x + 14] @ kernel[y, x] for y in range(3) for x in range(3))
        return tf.nn.conv2d(image, kernel, 1, "VALID"), expected

    def xla() -> tuple[Any, Any]:
        old = tuple(map(int, tf.__version__.split(".")[:2])) < (2, 5)
        # sin and exp come from libdevice.
        compiled = tf.function(
            lambda x: tf.sin(x) + tf.exp(x), **{"experimental_compile" if old else "jit_compile": True}
        )
        return compiled(tf.constant(left)), np.sin(left) + np.exp(left)

    def profiler() -> tuple[Any, Any]:
        with tempfile.TemporaryDirectory() as folder:
            with tf.profiler.experimental.Profile(folder):
                result = (tf.constant(left) + right).numpy()
            traces = b"".join(path.read_bytes() for path in Path(folder).rglob("*.xplane.pb"))
        if not traces or (device == "GPU" and b"/device:GPU" not in traces and np.allclose(result, left + right)):
            raise LookupError(f"the profile has no {device} events")
        return result, left + right

    steps = {"matmul": matmul, "convolution": convolution, "xla": xla, "profiler": profiler}
    for name in request["steps"]:
        try:
            with tf.device(f"/{device}:0"):
                result, expected = steps[name]()
            # TensorFloat-32 keeps ten bits of each factor.
            right_answer = np.allclose(np.asarray(result), expected, rtol=1e-2, atol=1e-2)
        except Exception as error:
            traceback.print_exc()
            say(step=name, status="failed", detail=f"{type(error).__name__}: {str(error).strip()[:300]}")
        else:
            if not right_answer:
                print(f"verify: {name} on the {device} differs from the CPU", flush=True)
            say(step=name, status="passed" if right_answer else "wrong")
    os._exit(0)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
