"""A function's graph runs as few programs, with the results that its nodes would give."""

import concurrent.futures

import keras
import numpy as np
import pytest
import tensorflow as tf
from observing import assert_as_on_cpu, computed, normal, python, usage

import sterling


def classifier(optimizer="adam"):
    layers = [
        keras.layers.Dense(8, "relu"),
        keras.layers.Dropout(0.2, seed=1),
        keras.layers.Dense(3),
    ]
    model = keras.Sequential([keras.Input((5,)), *layers])
    model.set_weights([normal(*weight.shape) for weight in model.weights])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"], jit_compile=False)
    return model


DATA = normal(64, 5), np.arange(64) % 3


def test_a_training_step_is_one_program_and_one_wait():
    model = classifier()
    model.fit(*DATA, batch_size=8, verbose=0)
    batches = iter(tf.data.Dataset.from_tensor_slices(DATA).batch(8))
    model.train_function(batches)["loss"].numpy()  # an iterator of another type is traced anew
    with usage() as used:
        assert float(model.train_function(batches)["loss"]) > 0
    assert (used.launches, used.host_syncs, used.compiles, used.fallbacks) == (1, 1, 0, {})


def test_a_learning_rate_schedule_stays_in_the_step():
    def train():
        schedule = keras.optimizers.schedules.CosineDecay(0.0, 4, warmup_target=0.1, warmup_steps=2)
        model = classifier(keras.optimizers.SGD(schedule))
        with usage() as used:
            losses = [model.train_on_batch(*DATA)[0] for _ in range(6)]
        launches.append(used.launches)
        return losses, model.get_weights()

    launches = []
    assert_as_on_cpu(train, tolerance=1e-4)
    assert launches == [0, 6]


def test_steps_inside_a_loop_and_a_branch_are_still_clustered():
    def train():
        model = classifier(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1)))
        model.steps_per_execution = 4
        return model.fit(*DATA, batch_size=8, shuffle=False, verbose=0).history, model.get_weights()

    assert assert_as_on_cpu(train, tolerance=1e-4).launches <= 8 * 8


def test_a_step_with_loss_scaling_is_one_launch_and_skips_an_overflow():
    def train():
        optimizer = keras.optimizers.SGD(0.1, momentum=0.9)
        model = classifier(keras.optimizers.LossScaleOptimizer(optimizer, dynamic_growth_steps=2))
        x, y = DATA[0][:8], DATA[1][:8]
        states = []
        for factor in (1, 1, 1, np.inf, 1):
            model.train_on_batch(x * factor, y)
            states.append([v.numpy() for v in model.trainable_weights + model.optimizer.variables])
        np.testing.assert_array_equal(states[3][0], states[2][0])
        return states

    assert_as_on_cpu(train, tolerance=1e-4)
    model = classifier(keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam()))
    model.train_on_batch(*DATA)
    with usage() as used:
        model.train_on_batch(*DATA)
    assert used.launches == 1


def test_updates_in_branches_happen_on_their_own_side_only():
    def program():
        a, b = tf.Variable([1.0, 2.0]), tf.Variable([3.0, 4.0])

        @tf.function(autograph=False)
        def step(x):
            before = a + b

            def positive():
                a.assign_add(b * x)
                return tf.cond(x > 1, lambda: b.assign(a * 2) + 0, lambda: b - a)

            return before + tf.cond(x > 0, positive, lambda: b.assign_sub(a) * a) + a * b

        return [(step(tf.constant(x)), a + 0, b + 0) for x in (2.0, -1.0, 0.5, np.nan, 3.0)]

    assert assert_as_on_cpu(program).launches == 5 * 3


def test_the_switch_turns_clusters_off(monkeypatch):
    def launches():
        with usage() as used:
            tf.function(lambda x: tf.exp(tf.sin(x) + x))(tf.constant([1.0]))
        return used.launches

    assert launches() == 1
    monkeypatch.setenv("STERLING_CLUSTERS", "off")
    assert launches() == 3


def test_dumps_show_the_program_and_why_a_node_is_left_out(dumped):
    @tf.function
    def function(x):
        return tf.exp(tf.linalg.svd(tf.sin(x) + x, compute_uv=False, name="lonely") * x)

    assert assert_as_on_cpu(lambda: function(normal(3, 3)), tolerance=1e-4).launches == 2
    assert "left out: lonely (Svd): its op has no lowering" in dumped("graph")
    assert "Sin x" not in dumped("graph") and "= Sin" in dumped("cluster")
    assert "float32[3,3] = exp" in dumped("cluster")


def test_a_cluster_that_cannot_be_traced_runs_node_by_node(dumped):
    variable = tf.Variable([1.0], shape=[None])

    @tf.function
    def grow():
        return variable.assign(tf.concat([variable, variable * 2 + 1], 0))

    assert [grow().numpy().tolist() for _ in range(2)] == [[1, 3], [1, 3, 3, 7]]
    assert "AssignVariableOp" in dumped("declined").splitlines()[0]


def test_one_variable_behind_two_arguments():
    variable = tf.Variable([1.0, 2.0])

    @tf.function
    def update(other):
        variable.assign_add(other * 2)
        return other.assign_sub(tf.square(variable))

    np.testing.assert_array_equal(update(variable), [3 - 9, 6 - 36])


def test_a_variable_that_a_function_creates():
    holder = []

    @tf.function
    def function(x):
        if not holder:
            holder.append(tf.Variable(tf.exp(tf.zeros(2)) * 3))
        return holder[0].assign_add(tf.square(x) + 1)

    assert [function(tf.ones(2)).numpy().tolist() for _ in range(2)] == [[5, 5], [7, 7]]


def test_an_assertion_fails_its_own_call_with_its_own_message():
    variable = tf.Variable(0.0)

    @tf.function
    def guarded(x):
        tf.debugging.assert_less(x * x, 10.0, message="too great")
        return variable.assign_add(x + 1)

    with usage() as used:
        assert float(guarded(computed(2))) == 3
    assert (used.launches, used.host_syncs) == (2, 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)too great.*16"):
        guarded(computed(4))


def test_a_branch_that_is_not_taken_raises_nothing():
    @tf.function
    def lookup(x, i):
        return tf.cond(i < 3, lambda: tf.gather(x * 2, i), lambda: x[0] - 1)

    x, indices = computed([1, 2, 3]), [tf.constant(i, tf.int64) for i in (1, 9)]
    with usage() as used:
        assert [float(lookup(x, i)) for i in indices] == [4, 0]
    assert used.launches == 2


def test_a_size_that_depends_on_data_compiles_no_cluster_again(dumped):
    @tf.function
    def function(x):
        kept = tf.boolean_mask(x * 2, tf.sin(x) > 0)
        return tf.exp(tf.reduce_sum(tf.tanh(kept) + kept) / 100) * x

    assert_as_on_cpu(lambda: [function(tf.constant(normal(30) + shift)) for shift in range(6)])
    assert dumped("cluster").count("program:") == 1


def test_a_batch_chosen_by_an_argument_compiles_the_step_once(dumped):
    data = normal(40, 3)

    def program():
        table = tf.constant(data)
        step = tf.function(lambda i: tf.reduce_sum(tf.exp(table[4 * i : 4 * i + 4]) * 2))
        return [step(tf.constant(i)) for i in range(10)]

    assert_as_on_cpu(program)
    assert dumped("cluster").count("= exp") == 1


def test_two_hundred_lengths_are_each_compiled_once(dumped):
    function = tf.function(lambda x: tf.reduce_sum(x + x), [tf.TensorSpec([None])])
    for _ in range(2):
        with usage() as used:
            assert [float(function(np.ones(n, "f"))) for n in range(1, 201)] == list(
                range(2, 402, 2)
            )
        assert (used.launches, used.declined_clusters) == (200, 0)
    assert dumped("cluster").count("program:") == 200


def test_ever_new_values_of_an_argument_stop_being_compiled(dumped):
    function = tf.function(lambda x, n: tf.reduce_sum(tf.tile(x + x, [n])))
    assert [float(function(np.ones(1, "f"), tf.constant(n))) for n in range(1, 100)] == list(
        range(2, 200, 2)
    )
    assert dumped("cluster").count("program:") < 70


def test_a_random_stream_goes_on_when_a_call_is_declined():
    def program():
        tf.random.set_seed(1)

        @tf.function
        def draw(x, i):
            return tf.random.uniform([3], seed=2) * tf.reduce_sum(x[i : i + 2])

        # A window that reaches past the end is declined.
        return [draw(normal(4), tf.constant(i)) for i in (0, 3, 1)]

    assert assert_as_on_cpu(program).declined_clusters == 1


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "bfloat16", "complex64"])
def test_a_large_broadcast_of_a_constant_is_there_when_a_call_is_declined(dtype):
    def program():
        @tf.function
        def pick(x, start):
            constant = tf.broadcast_to(tf.cast([0, 1, 1], dtype), (100_000, 3))
            return tf.gather(constant, tf.argsort(x[start : start + 2] * 2))

        # A window that reaches past the end is declined.
        return [pick(normal(4), tf.constant(i)) for i in (0, 3, 1)]

    assert assert_as_on_cpu(program).declined_clusters == 1


def test_large_int32_results_pass_between_clusters_on_the_device():
    @tf.function
    def function(x):
        whole = tf.cast(x * 9, tf.int32)
        scale = tf.math.bessel_i0e(x[0] * 2)
        return tf.reduce_sum(tf.cast(whole + tf.cast(scale * 9, tf.int32), tf.float32))

    assert assert_as_on_cpu(lambda: function(normal(5000))).downloaded_bytes < 1000


def test_threads_lose_no_update():
    total = tf.Variable(tf.zeros(4))
    step = tf.function(lambda x: total.assign_add(x * x + 1)).get_concrete_function(tf.ones(4))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(step, [tf.ones(4)] * 400))
    np.testing.assert_array_equal(total, [800] * 4)


ELSEWHERE = """
import sys, keras, numpy as np, tensorflow as tf
assert not tf.config.list_physical_devices("GPU")
x = np.load(f"{sys.argv[1]}/x.npy")
model = keras.saving.load_model(f"{sys.argv[1]}/model.keras")
exported = tf.saved_model.load(f"{sys.argv[1]}/exported")
results = [model(x), exported.serve(x)]
model.train_on_batch(x, np.ones((len(x), 2)))
model.save(f"{sys.argv[1]}/model.keras")
model.export(f"{sys.argv[1]}/exported")
np.save(f"{sys.argv[1]}/y.npy", [*results, model(x)])
"""


def test_saved_models_move_to_a_process_without_the_plugin_and_back(tmp_path):
    x = normal(4, 6, 3)
    layers = [keras.layers.Conv1D(4, 2), keras.layers.SimpleRNN(3), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((6, 3)), *layers])
    model.compile("adam", "mse")
    model.train_on_batch(x, normal(4, 2))
    np.save(tmp_path / "x.npy", x)
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "exported")
    assert b"sterling" not in (tmp_path / "exported" / "saved_model.pb").read_bytes().lower()

    done = python("-c", ELSEWHERE, tmp_path, STERLING_ENGINE="off")
    assert done.returncode == 0, done.stderr
    loaded, served, trained = np.load(tmp_path / "y.npy")
    np.testing.assert_allclose([loaded, served], [model(x)] * 2, atol=1e-5)
    with usage() as used:
        exported = tf.saved_model.load(str(tmp_path / "exported"))
        back = [keras.saving.load_model(tmp_path / "model.keras")(x), exported.serve(x)]
    np.testing.assert_allclose(back, [trained] * 2, atol=1e-5)
    assert used.launches > 0


@pytest.mark.parametrize(
    "costly",
    [
        lambda x: tf.math.top_k(x, 8).values,
        lambda x: tf.abs(tf.signal.rfft(x, [14])),
        lambda x: tf.linalg.inv(x),
    ],
    ids=["sort", "transform", "factorisation"],
)
def test_a_costly_branch_is_clustered_only_where_it_can_be_skipped(costly, dumped):
    function = tf.function(lambda x, y: tf.cond(y[0] > 0, lambda: costly(x) + 1, lambda: x * 2 - 1))
    x = normal(8, 8) + 8 * np.eye(8, dtype=np.float32)
    assert_as_on_cpu(lambda: function(x, np.float32([-1])))
    # Vulkan's kernels can skip their work, so there the branch joins the cluster.
    is_clustered = any(heavy in dumped("cluster") for heavy in ("argsort", "matmul", "= loop"))
    assert is_clustered == (sterling.device().engine == "vulkan")
    assert_as_on_cpu(lambda: function(x, np.float32([1])), tolerance=1e-4)


@pytest.mark.parametrize(("length", "is_folded"), [(8, True), (700, False)])
def test_a_predicate_from_shapes_is_folded_only_if_that_is_quick(length, is_folded, dumped):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def function(x):
        n = tf.shape(x)[0]
        mask = tf.linalg.band_part(tf.ones([n, n]), -1, 0)
        return tf.cond(tf.reduce_sum(mask) > 0, lambda: tf.sin(x), lambda: tf.cos(x))

    assert assert_as_on_cpu(lambda: function(normal(length))).launches == 1
    assert ("= reduce" not in dumped("cluster")) == is_folded
