"""Find known objects in live sensor streams with correlation filters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamdet.bank import Bank
    from streamdet.detection.detector import Detector
    from streamdet.errors import InputError
    from streamdet.results import Detection
    from streamdet.training.pipeline import train

__all__ = ["Bank", "Detection", "Detector", "InputError", "train"]

# Imported on first use, so that `streamdet.client` and `--help` load no FFTW and no OpenCV.
_HOMES = {
    "Bank": "bank",
    "Detection": "results",
    "Detector": "detection.detector",
    "InputError": "errors",
    "train": "training.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"streamdet.{_HOMES[name]}"), name)
