"""What the parts of a bank have in common: frozen, checked settings and arrays."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict


def _floats(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.float32 or not np.isfinite(values).all():
        raise ValueError("should hold finite float32 values")
    return np.ascontiguousarray(values)


def _flags(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.bool_:
        raise ValueError("should hold bool values")
    return np.ascontiguousarray(values)


# Compiled kernels check no index, so a part settles every layout and shape when it is made.
Floats = Annotated[np.ndarray, AfterValidator(_floats)]
Flags = Annotated[np.ndarray, AfterValidator(_flags)]


def require_shape(name: str, values: np.ndarray, *shape: int | None) -> None:
    """None stands for any length but zero."""
    fits = all(n == m or (m is None and n) for n, m in zip(values.shape, shape, strict=False))
    if values.ndim != len(shape) or not fits:
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        raise ValueError(f"{name} should hold ({wanted}) values, not {values.shape}")


class Part(BaseModel):
    """Its fields, arrays included, are all that a bank file keeps of it."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True
    )

    def but(self, **changes: Any) -> Self:
        return type(self)(**{n: getattr(self, n) for n in type(self).model_fields} | changes)


class Kind(Part):
    """One of several interchangeable parts. A subclass that gives `kind` a default is known by it.

    A direct subclass is a protocol, and every module in its package is searched for its kinds.
    """

    kind: str = ""
    _known: ClassVar[dict[str, Any]]
    _package: ClassVar[str]

    @property
    def colour(self) -> bool:
        """Whether it wants a frame's colour."""
        return False

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if Kind in cls.__bases__:
            cls._known, cls._package = {}, cls.__module__.rpartition(".")[0]
        elif name := cls.model_fields["kind"].default:
            cls._known[name] = cls

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        _import_modules(cls._package)
        return cls._known

    @classmethod
    def of(cls, fields: Any) -> Any:
        """The part that a dictionary of fields describes. Anything else is returned as it is."""
        if not isinstance(fields, dict):
            return fields
        if (name := str(fields.get("kind"))) not in cls.kinds():
            raise ValueError(f"{name!r} is no kind that this release knows; upgrade streamdet")
        return cls.kinds()[name].model_validate(fields)


@cache
def _import_modules(package: str) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__):
        if not module.ispkg:
            import_module(f"{package}.{module.name}")
