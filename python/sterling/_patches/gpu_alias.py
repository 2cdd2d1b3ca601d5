"""Beside a CUDA build, lets programs call the device "GPU", although its type is "SGPU".

TensorFlow's kernels, graphs and placer must say SGPU, or CUDA's kernels would be chosen. So a name
that a program gives becomes SGPU, and lists of devices and a tensor's device say GPU.
"""

import functools
import re
from types import ModuleType
from typing import Any

from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager import context
from tensorflow.python.framework import device_spec, ops

from sterling._patches import when_imported

_SHOWN, _REAL = "GPU", "SGPU"

_type_in = device_spec._as_device_str_or_none
_to_string = device_spec.DeviceSpecV2._components_to_string
_config = context.Context.config.fget
_get_memory_info = context.Context.get_memory_info
_new_session_options = pywrap_tf_session.TF_NewSessionOptions
_device_of = vars(ops.EagerTensor)["device"].__get__
_copy = ops._EagerTensorBase._copy_nograd


def _shown(name: str) -> str:
    return name.replace(f":{_REAL}:", f":{_SHOWN}:")


def _real(name: str) -> str:
    is_gpu = _SHOWN in name.upper()
    return str(device_spec.DeviceSpecV2.from_string(name).to_string()) if is_gpu else name


def _shown_type(device_type: Any) -> Any:
    return _SHOWN if device_type == _REAL else _type_in(device_type)


def _real_string(job: Any, replica: Any, task: Any, device_type: Any, device_index: Any) -> Any:
    real_type = _REAL if device_type in (_SHOWN, _REAL) else device_type
    return _to_string(job, replica, task, real_type, device_index)


def _show_as_gpu(listed: Any) -> None:
    new = listed.__new__
    listed.__new__ = lambda cls, name, device_type: new(cls, _shown(name), _shown_type(device_type))


def _for_real_devices(config: Any) -> Any:
    if config is None:
        return None
    real = type(config)()
    real.CopyFrom(config)
    if _SHOWN in real.device_count and _REAL not in real.device_count:
        real.device_count[_REAL] = real.device_count[_SHOWN]
        real.device_count[_SHOWN] = 0
    # CUDA's side would refuse these. Their memory limits reach the plug-in through `config_calls`.
    real.gpu_options.experimental.ClearField("virtual_devices")
    if options := getattr(real, "pluggable_device_options", None):  # from TensorFlow 2.18 on
        options.visible_device_list = re.sub(rf"\b{_SHOWN}\b", _REAL, options.visible_device_list)
    return real


def _copy_to(tensor: Any, ctx: Any = None, device_name: str | None = None) -> Any:
    return _copy(tensor, ctx, device_name and _real(device_name))


@when_imported("tensorflow.python.client.device_lib", risk="list_local_devices will show no GPU")
def _list_as_gpu(module: ModuleType) -> None:
    list_devices = module.list_local_devices

    @functools.wraps(list_devices)
    def list_local_devices(session_config: Any = None) -> Any:
        devices = list_devices(_for_real_devices(session_config))
        for device in devices:
            device.name, device.device_type = _shown(device.name), _shown_type(device.device_type)
        return devices

    vars(module)["list_local_devices"] = list_local_devices


ops.EagerTensor.device = property(lambda tensor: _shown(_device_of(tensor)))
ops._EagerTensorBase._copy_nograd = _copy_to
device_spec._as_device_str_or_none = _shown_type
device_spec.DeviceSpecV2._components_to_string = staticmethod(_real_string)
_show_as_gpu(context.PhysicalDevice)
_show_as_gpu(context.LogicalDevice)
context.Context.config = property(lambda self: _for_real_devices(_config(self)))
context.Context.num_gpus = lambda self: sum(
    device.name.startswith(f"/device:{_SHOWN}:") for device in self.list_logical_devices()
)
context.Context.get_memory_info = lambda self, dev: _get_memory_info(self, _real(dev))
pywrap_tf_session.TF_NewSessionOptions = lambda target=None, config=None: _new_session_options(
    target=target, config=_for_real_devices(config)
)
