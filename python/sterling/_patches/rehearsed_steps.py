"""Spares Keras's first training step one of its two traces.

TensorFlow discards a trace that creates variables, and traces again. Keras creates an optimizer's
variables in the step, so the gradients and the update, which are most of it, are traced twice.
Here a rehearsal creates the variables first, and has neither. It does call the model, its loss and
its metrics, as the discarded trace would, since their Python may count calls or draw numbers.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from sterling._patches import when_imported


def _keep_only_variables_of(action: Callable[[], object]) -> None:
    """Traces `action` in a function of its own, which keeps new variables from the enclosing one.

    If it creates any, its ops never run. The exception is a variable whose initial value comes
    from the batch: for that, TensorFlow runs them in the first step.
    """
    import tensorflow as tf

    pending = [action]

    def in_the_first_trace() -> None:
        if pending:
            pending.pop()()

    tf.function(in_the_first_trace, autograph=False)()


def _will_create_variables(optimizer: Any) -> bool:
    """A custom optimizer is left alone, since a rehearsal would skip one run of its Python."""
    import keras

    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if not all(type(each).__module__.startswith("keras.") for each in (optimizer, inner)):
        return False
    is_plain_sgd = isinstance(optimizer, keras.optimizers.SGD) and optimizer.momentum == 0
    return not (optimizer.built or is_plain_sgd)


def _is_worth_rehearsing(model: Any) -> bool:
    import tensorflow as tf

    return bool(
        not (tf.executing_eagerly() or tf.distribute.has_strategy())
        and _will_create_variables(model.optimizer)
        and all(layer.built for layer in model._flatten_layers())
        and model.trainable_weights
    )


def _rehearse(model: Any, data: Any) -> None:
    import keras
    import tensorflow as tf

    state = [*model.non_trainable_variables, *model.metrics_variables]
    before = [tf.identity(variable.value) for variable in state]
    x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
    outputs = model(x, training=True) if model._call_has_training_arg else model(x)
    model._compute_loss(x=x, y=y, y_pred=outputs, sample_weight=weights, training=True)
    _keep_only_variables_of(lambda: model.compute_metrics(x, y, outputs, sample_weight=weights))
    # Last, since variables are never initialised if their trace fails, as it does on a bad batch.
    with keras.name_scope(model.optimizer.name, caller=model.optimizer):
        model.optimizer.build(model.trainable_weights)
    for variable, value in zip(state, before, strict=True):  # in case the rehearsal does run
        variable.assign(value)


@when_imported("keras.src.backend.tensorflow.trainer", risk="the first step of fit will be slower")
def _rehearse_before_the_first_step(module: ModuleType) -> None:
    trainer = getattr(module, "TensorFlowTrainer", None) or module.Trainer
    if not hasattr(trainer, "_make_function"):  # older releases keep their two traces
        return
    make_function, plain_step = trainer._make_function, trainer.train_step

    @functools.wraps(make_function)
    def make(self: Any, step: Callable[[Any], Any]) -> Any:
        if getattr(step, "__func__", None) is not plain_step:
            return make_function(self, step)

        @functools.wraps(step)
        def rehearsed_step(data: Any) -> Any:
            if _is_worth_rehearsing(self):
                _keep_only_variables_of(lambda: _rehearse(self, data))
            return step(data)

        return make_function(self, rehearsed_step)

    trainer._make_function = make
