"""Settings that TensorFlow reads as it is imported, so they come before any test module."""

import os
import platform

import pytest

# By name, so that a software device will do.
os.environ.setdefault("STERLING_ENGINE", "mlx" if platform.machine() == "arm64" else "vulkan")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # the plain CPU kernels are the reference


def pytest_report_header():
    import sterling

    try:
        return f"device: {sterling.device()}"
    except sterling.NoDeviceError as error:
        return f"device: none ({error})"


@pytest.fixture(scope="session", autouse=True)
def device():
    """Without a device every test would compare the CPU with itself, and pass."""
    import sterling

    return sterling.device()
