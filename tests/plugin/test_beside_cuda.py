"""Beside a CUDA build, the device has another type, and programs still find it as a GPU.

`make test-wheel` runs these beside such a build. They hold beside any other too.
"""

import pytest
import tensorflow as tf
from observing import in_own_process, normal, usage
from tensorflow.python.client import device_lib

from sterling import _cuda


@pytest.mark.parametrize(
    ("is_cuda_build", "libraries", "is_from_pip", "expected"),
    [
        (False, {"libcuda.so.1", "libcudnn.so.9"}, False, "absent"),
        (True, set(), True, "unusable"),
        (True, {"libcuda.so.1"}, False, "unusable"),
        (True, {"libcuda.so.1"}, True, "usable"),
        (True, {"libcuda.so.1", "libcudnn.so.8"}, False, "usable"),
    ],
)
def test_cuda_keeps_the_gpu_if_it_has_its_driver_and_libraries(
    is_cuda_build, libraries, is_from_pip, expected, monkeypatch, tmp_path
):
    if is_from_pip:
        (tmp_path / "nvidia/cudnn/lib").mkdir(parents=True)
        (tmp_path / "nvidia/cudnn/lib/libcudnn.so.9").touch()
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.setattr(_cuda, "build_info", {"is_cuda_build": is_cuda_build})
    monkeypatch.setattr(_cuda, "_loads", libraries.__contains__)
    assert _cuda.state() == expected


def test_every_list_of_devices_has_the_gpu():
    assert tf.config.list_physical_devices("GPU")[0].name == "/physical_device:GPU:0"
    assert tf.config.list_logical_devices("GPU")[0].name == "/device:GPU:0"
    assert tf.test.gpu_device_name() == "/device:GPU:0"
    assert {device.device_type for device in device_lib.list_local_devices()} == {"CPU", "GPU"}


@pytest.mark.parametrize("name", ["GPU", "/gpu:0", "/job:localhost/replica:0/task:0/device:GPU:0"])
def test_each_name_of_the_gpu_places_work_there(name):
    x = tf.constant(normal(40, 40))

    def square(x):
        with tf.device(name):
            return x @ x

    for run in (square, tf.function(square)):
        with tf.device("CPU"), usage() as used:
            assert run(x).shape == x.shape
        assert used.launches == 1
    assert square(x).device == "/job:localhost/replica:0/task:0/device:GPU:0"


def hide_the_gpu():
    with tf.Graph().as_default():
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        with tf.compat.v1.Session(config=config) as session:
            assert [device.device_type for device in session.list_devices()] == ["CPU"]
    tf.config.set_visible_devices([], "GPU")
    assert tf.exp(normal(9)).device.endswith("CPU:0")


def test_a_program_can_hide_the_gpu():
    in_own_process(hide_the_gpu)
