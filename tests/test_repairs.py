"""Five real broken environments, from the package index. `python tasks.py benchmark repairs` has the rest."""

import pytest
from environments import clean_env
from kernels import Kernel
from repairs import CARDS, CASES, MODEL, build, follow

pytestmark = pytest.mark.matrix
IN_CI = {
    "pandas-built-for-numpy-1": "numpy.dtype size changed",
    "protobuf-cpp-variable": "_message",
    "flatbuffers-too-old-for-tflite": "TypeError",
    "probability-too-new-for-2.15": "requires TensorFlow version",
    "augmentation-without-scipy": "scipy",
}


@pytest.mark.parametrize("name", IN_CI)
def test_following_the_first_card_repairs_it(name, tmp_path):
    result = follow(CASES[name], tmp_path)
    assert IN_CI[name] in result.errors[0]
    assert (result.errors[1:], len(result.cards), result.is_harmed) == ([None], 1, False)


def test_the_users_own_mistake_gets_no_card_though_a_trial_fails_with_the_same_class(tmp_path):
    steps = [
        "install tensorflow==2.19.0 keras==3.9.2 numpy==2.1.3 tf_keras==2.19.0 tensorflow-hub==0.16.1 setuptools<81"
    ]
    kernel = Kernel(build({"steps": steps}, tmp_path), clean_env(tmp_path), tmp_path)
    try:
        kernel.load()
        kernel.run(f"{MODEL}\nimport tensorflow_hub as hub")
        assert kernel.run("net.fit(x[:, :2], y)").error.startswith("ValueError")
        assert kernel.run(CARDS).value == []
        assert kernel.run("tf.keras.Sequential([hub.KerasLayer(abs)])").error.startswith("ValueError")
        assert len(kernel.run(CARDS).value) == 1
    finally:
        kernel.close()
