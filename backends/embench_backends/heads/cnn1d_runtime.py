"""TensorFlow and Keras, started quietly and on the device that the user asked for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from embench.errors import UserError
from embench.types import Device


@contextmanager
def _no_native_logs() -> Iterator[None]:
    """TensorFlow writes its first lines to the descriptor before it reads its log level."""
    sys.stderr.flush()
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
with _no_native_logs(), mock.patch.dict(os.environ, KERAS_BACKEND="tensorflow"):
    import keras
    import tensorflow as tf

    _HAS_GPU = bool(tf.config.list_physical_devices("GPU"))

if keras.backend.backend() != "tensorflow":
    raise UserError(
        f"cnn1d needs Keras on TensorFlow, but this process has loaded it on "
        f"{keras.backend.backend()}. Use several workers, or import keras after running cnn1d."
    )


def device_name(device: Device) -> str:
    """The CPU also stands in for a GPU that only PyTorch can use."""
    return "/GPU:0" if device != "cpu" and _HAS_GPU else "/CPU:0"


__all__ = ["device_name", "keras", "tf"]
