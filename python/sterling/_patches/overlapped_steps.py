"""Lets Keras queue the next step before it reads the logs of this one.

Keras reads a step's loss as soon as the step is queued. That waits for the device, which then
idles while the next batch is prepared and uploaded. Here the logs are passed on one step late, but
only if the progress bar is all that could notice. A callback that acts between steps still gets
each step's logs before the next step starts.

Even the download of a finished step costs as much as a quarter of a small model's step. So quick
steps have their logs read in groups, about as often as the progress bar is drawn.
"""

import contextlib
import functools
import operator
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from tensorflow.python.framework.errors_impl import OpError
from tensorflow.python.framework.ops import EagerTensor

from sterling._patches import when_imported

_RISK = "the GPU will idle between the steps of fit"
_HELD = "_sterling_held_logs"
_MOST_HELD_STEPS = 16
_MOST_HELD_SECONDS = 0.03
# These callbacks of Keras do nothing between steps if they save once in an epoch.
_SAVERS = ("ModelCheckpoint", "BackupAndRestore")
_MODES = ("train", "test", "predict")
_BATCH_HOOKS = [
    f"on_{mode}batch_{edge}"
    for mode in ("", "train_", "test_", "predict_")
    for edge in ("begin", "end")
]


def _are_tensors(logs: Any) -> bool:
    """Tensors never change, so they can be read late. A variable or an array might."""
    return isinstance(logs, dict) and all(isinstance(x, EagerTensor) for x in logs.values())


class _Held(NamedTuple):
    hook: Callable[..., None]
    batch: int
    logs: dict[str, Any]
    since: float


def _pass_on_held_logs(receiver: Any) -> None:
    held = vars(receiver).pop(_HELD, [])
    if len(held) > 1:
        # A download brings the earlier scalars along. Any error is raised below, in its turn.
        with contextlib.suppress(OpError):
            next(iter(held[-1].logs.values())).numpy()
    for hook, batch, logs, _ in held:
        hook(receiver, batch, logs)


def _may_wait_longer(held: list[_Held]) -> bool:
    """An epoch's first steps are shown singly, since the bar takes its pace from them."""
    return (
        len(held) <= min(held[0].batch // 4, _MOST_HELD_STEPS - 1)
        and time.monotonic() - held[0].since < _MOST_HELD_SECONDS
        and all(x.ndim == 0 for x in held[-1].logs.values())
    )


def _drop_held_logs(receiver: Any) -> None:
    """They are left from a run that an exception ended."""
    vars(receiver).pop(_HELD, None)


def _one_step_late(owner: type, name: str, may_be_late: Callable[[Any], bool]) -> None:
    hook = getattr(owner, name)

    @functools.wraps(hook)
    def hold(self: Any, batch: int, logs: Any = None) -> None:
        is_late = logs and _are_tensors(logs) and may_be_late(self)
        held = vars(self).get(_HELD)
        if held and not (is_late and _may_wait_longer(held)):
            _pass_on_held_logs(self)
        if is_late:
            vars(self).setdefault(_HELD, []).append(
                _Held(hook, batch, dict(logs), time.monotonic())
            )
        else:
            hook(self, batch, logs)

    setattr(owner, name, hold)


def _before(owner: type, name: str, action: Callable[[Any], None]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        action(self)
        return method(self, *args, **kwargs)

    setattr(owner, name, call)


@when_imported("keras.src.callbacks.callback_list", risk=_RISK)
def _delay_in_keras_3(module: ModuleType) -> None:
    hooks_of = operator.attrgetter(*_BATCH_HOOKS)
    idle_hooks, progress_bar = hooks_of(module.Callback), module.ProgbarLogger

    def ignores_steps(callback: Any) -> bool:
        kind = type(callback)
        if not vars(callback).keys().isdisjoint(_BATCH_HOOKS):
            return False
        if kind is progress_bar:
            return True
        if kind.__name__ in _SAVERS and kind.__module__.startswith("keras."):
            return bool(callback.save_freq == "epoch")
        return issubclass(kind, module.Callback) and hooks_of(kind) == idle_hooks

    # Logs are held back last, so that none is lost if an earlier part of the patch fails.
    owner = module.CallbackList
    for name in ("on_epoch_begin", "on_epoch_end", "on_test_begin", "on_predict_begin"):
        _before(owner, name, _pass_on_held_logs)
    for mode in _MODES:
        _before(owner, f"on_{mode}_end", _pass_on_held_logs)
    _before(owner, "on_train_begin", _drop_held_logs)
    for mode in _MODES:
        _one_step_late(
            owner, f"on_{mode}_batch_end", lambda each: all(map(ignores_steps, each.callbacks))
        )


@when_imported("tf_keras.src.callbacks", risk=_RISK)
def _delay_in_keras_2(module: ModuleType) -> None:
    """Keras 2 reads logs only for callbacks that want them, and its progress bar is one."""
    owner = module.ProgbarLogger
    _before(owner, "_finalize_progbar", _pass_on_held_logs)
    _before(owner, "_reset_progbar", _drop_held_logs)
    _one_step_late(owner, "_batch_update_progbar", lambda bar: type(bar) is owner)
