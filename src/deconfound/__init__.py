"""Measure how much a text classifier leans on a confounder, and compare the remedies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deconfound.errors import InputError, TrialError
    from deconfound.spec.load import load_spec
    from deconfound.spec.method import MethodSettings
    from deconfound.study import run_study

__all__ = ["InputError", "MethodSettings", "TrialError", "load_spec", "run_study"]

# Imported on first use, so that `deconfound --help` loads neither pandas nor Pydantic.
_MODULES = {
    "InputError": "errors",
    "TrialError": "errors",
    "MethodSettings": "spec.method",
    "load_spec": "spec.load",
    "run_study": "study",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
