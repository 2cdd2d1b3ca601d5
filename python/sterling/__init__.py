"""Sterling: a GPU for TensorFlow whose answers can be checked.

Installing the package is enough for TensorFlow to find the device. This module reports on it.
"""

# TensorFlow imports this package while it is itself loading, so nothing here may import it early.
from sterling._plugin import Device, NoDeviceError, Stats, device, lowered_ops, stats

__all__ = ["Device", "NoDeviceError", "Stats", "device", "lowered_ops", "stats"]
__version__ = "0.1.0"
