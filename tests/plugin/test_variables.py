import numpy as np
import pytest
import tensorflow as tf
from observing import assert_as_on_cpu, computed, eagerly_and_traced, normal, usage

NUMBERS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"] + [
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
]


def test_a_variable_lives_and_is_updated_on_the_device():
    variable = tf.Variable(normal(400))
    with usage() as used:
        variable.assign_add(variable * 2)
    assert variable.device.endswith("GPU:0")
    assert (used.launches, used.host_syncs, used.fallbacks) == (2, 0, {})
    np.testing.assert_allclose(variable, 3 * normal(400), rtol=1e-6)


@eagerly_and_traced
def test_an_earlier_read_keeps_its_value(staged):
    variable = tf.Variable([1.0, 2.0])

    def reads():
        first = variable.read_value()
        variable.assign_add([10.0, 10.0])
        second = variable.read_value()
        variable.scatter_update(tf.IndexedSlices([0.0], [1]))
        third = variable.read_value()
        variable.assign([7.0, 7.0])
        return first, second, third, variable.read_value()

    np.testing.assert_array_equal(staged(reads)(), [[1, 2], [11, 12], [11, 0], [7, 7]])


def test_variables_made_from_one_tensor_are_independent():
    source = computed([1, 2, 3])
    first, second = tf.Variable(source), tf.Variable(source)
    first.assign_sub(source)
    second[1].assign(9.0)
    np.testing.assert_array_equal([source, first, second], [[1, 2, 3], [0, 0, 0], [1, 9, 3]])


def test_a_variable_made_from_a_slice_leaves_the_whole_alone():
    whole = computed(np.ones((4, 64)))
    rows = tf.TensorArray(tf.float32, 4).unstack(whole)
    variable = tf.Variable(rows.read(2))
    variable.assign_add(tf.ones(64))
    np.testing.assert_array_equal(variable, np.full(64, 2))
    np.testing.assert_array_equal(whole, np.ones((4, 64)))


def test_a_constant_that_initialises_a_variable_is_not_changed_by_it():
    variable = tf.Variable([0.0, 0.0])

    @tf.function
    def restart():
        variable.assign([1.0, 2.0])
        return variable.assign_add([1.0, 1.0])

    np.testing.assert_array_equal([restart(), restart()], [[2, 3], [2, 3]])


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_dtype_takes_dense_and_sparse_updates(dtype):
    def program():
        values = tf.cast(np.arange(24).reshape(6, 4), dtype)
        variable = tf.Variable(values)
        variable.assign_add(values)
        variable.scatter_add(tf.IndexedSlices(values[:2], [4, 1]))
        variable.scatter_nd_update([[0]], values[5:])
        variable[2:4, 1].assign(values[0, :2])
        variable.assign_sub(values[:1] * tf.ones_like(values))
        return variable, tf.gather(variable, [5, 0]), variable.gather_nd([[1, 2]])

    assert_as_on_cpu(program)


def test_bool_string_and_empty_variables():
    def program():
        flags = tf.Variable([True, False, False])
        flags.scatter_update(tf.IndexedSlices([True], [2]))
        words = tf.Variable(["a", "b"])
        words.assign(["c", "d"])
        nothing = tf.Variable(tf.zeros([0, 3]))
        nothing.assign_add(tf.zeros([0, 3]))
        return flags, tf.gather(words, [1]), nothing

    assert_as_on_cpu(program)


def test_a_variable_of_unknown_shape_may_change_it():
    variable = tf.Variable([1.0], shape=tf.TensorShape(None))
    variable.assign(tf.ones([2, 2]))
    variable.assign_add(tf.ones([2, 2]))
    np.testing.assert_array_equal(variable.numpy(), np.full((2, 2), 2))


def test_an_update_of_the_wrong_shape_is_refused_and_loses_nothing():
    variable = tf.Variable([1.0, 2.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"AssignAddVariableOp.*\[2\].*\[3\]"):
        tf.raw_ops.AssignAddVariableOp(resource=variable.handle, value=tf.ones(3))
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.ones(3), validate_shape=True)
    np.testing.assert_array_equal(variable, [1, 2])


def test_a_destroyed_variable_raises():
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2], shared_name="destroyed")
    tf.raw_ops.AssignVariableOp(resource=handle, value=tf.ones(2))
    tf.raw_ops.DestroyResourceOp(resource=handle)
    with pytest.raises(tf.errors.OpError, match=r"(?i)variable|resource"):
        tf.raw_ops.AssignAddVariableOp(resource=handle, value=tf.ones(2))


def test_checkpoints_round_trip(tmp_path):
    variable = tf.Variable(computed(normal(5, 3)))
    checkpoint = tf.train.Checkpoint(variable=variable)
    path = checkpoint.write(tmp_path / "checkpoint")
    variable.assign(tf.zeros([5, 3]))
    checkpoint.read(path)
    np.testing.assert_array_equal(variable, normal(5, 3))
