"""Arrays and small results take short ways, which must change nothing but the time."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from observing import computed, in_own_process, normal, usage


def unaligned(array):
    memory = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


FORMS = {
    "plain": lambda x: x,
    "offset": lambda x: x[1:],
    "one_row": lambda x: x.reshape(2, 1, -1)[::2],
    "small": lambda x: x[0, :3],
    "scalar": lambda x: x[0, 0, ...],
    "empty": lambda x: x[:0],
    "transposed": lambda x: x.T,
    "strided": lambda x: x[:, ::2],
    "unaligned": unaligned,
    "read_only": read_only,
    **{t: lambda x, t=t: abs(x * 9).astype(t) for t in ("f2", "f8", "i4", "i8", "u1", "?")},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_constant_keeps_the_values_that_its_array_had(form):
    array = FORMS[form](normal(600, 501))
    expected, references = array.copy(), sys.getrefcount(array)
    tensor = tf.constant(array)
    assert tensor.device == tf.constant(expected.tolist(), expected.dtype).device
    if array.flags.writeable:
        array[...] = 0
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)
    assert sys.getrefcount(array) == references


def test_a_constant_for_the_cpu_stays_there():
    array = normal(600, 500)
    with usage() as used, tf.device("CPU"):
        tensor = tf.constant(array)
    array[...] = 0
    assert "CPU" in tensor.device and used.uploaded_bytes == 0
    np.testing.assert_array_equal(tensor, normal(600, 500))


def test_a_constant_takes_the_type_and_shape_that_are_asked_for():
    array = normal(600, 500)
    tensor = tf.constant(array, tf.float16, shape=(500, 600))
    np.testing.assert_array_equal(tensor, array.astype("f2").reshape(500, 600), strict=True)


def test_no_copy_is_made_on_the_host(monkeypatch):
    from sterling._patches import direct_uploads

    monkeypatch.setattr(direct_uploads, "_convert", None)
    with usage() as used:
        tf.convert_to_tensor(normal(600, 500))
    assert used.uploaded_bytes == 600 * 500 * 4


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 64), (129,)])
def test_a_result_reaches_the_host_as_an_array_of_its_own(shape, dtype):
    values = np.asarray(np.arange(np.prod(shape, dtype=int)).reshape(shape) % 5 + 1)
    tensor = tf.cast(computed(values), dtype)
    np.asarray(tensor.numpy())[...] = 0
    np.testing.assert_array_equal(tensor.numpy(), values.astype(dtype), strict=True)


def test_a_small_result_is_downloaded_once_and_not_by_tensorflow():
    from sterling._patches import direct_downloads

    loss = computed(3)
    with usage() as used:
        assert "CPU" in direct_downloads._on_host(loss).backing_device
        assert (float(loss), int(loss), loss.numpy()) == (3, 3, 3)
    assert used.host_syncs == 1 and not used.fallbacks


def test_a_result_can_be_read_under_any_device_and_while_tracing():
    first, second = computed([1, 2]), computed([3, 4])
    with tf.device("CPU"):
        assert first.numpy().tolist() == [1, 2]
    traced = tf.function(lambda x: x * float(second.numpy()[1]), autograph=False)
    assert traced(first).numpy().tolist() == [4, 8]


def test_threads_get_their_own_values():
    def round_trips(thread):
        return [float(-tf.constant(np.array(thread, np.float32))) for _ in range(200)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trips, range(4))) == [[-thread] * 200 for thread in range(4)]


def transfer_asynchronously():
    tf.config.experimental.set_synchronous_execution(False)
    array, doubled = np.zeros(3, np.float32), []
    for value in range(200):
        array[...] = value
        doubled.append(tf.constant(array) * 2)
    assert [each.numpy().tolist() for each in doubled] == [[2 * v] * 3 for v in range(200)]


def test_asynchronous_execution_sees_an_array_as_it_was():
    in_own_process(transfer_asynchronously)
