"""A bank: groups of filters, and one threshold."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from streamdet.bank import file
from streamdet.bank.group import Group
from streamdet.errors import InputError
from streamdet.saving import write_atomically


class _Contents(BaseModel):
    groups: tuple[Group, ...] = Field(min_length=1)
    threshold: float = Field(gt=0, lt=1)
    false_alarms: float = Field(gt=0)
    frame_shape: tuple[PositiveInt, PositiveInt]
    report: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Bank:
    """Everything that a detector needs, as `train` made it."""

    groups: tuple[Group, ...]
    threshold: float  # the confidence that a detection must reach
    false_alarms: float = 0.05  # the rate that it was set for, per frame of `frame_shape`
    frame_shape: tuple[int, int] = (512, 640)
    report: dict[str, Any] = field(default_factory=dict)  # how it was tuned, as plain JSON values

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({p.label for group in self.groups for p in group.partitions}))

    @cached_property
    def content_hash(self) -> str:
        return hashlib.sha256(self._file).hexdigest()[:16]

    @cached_property
    def _file(self) -> bytes:
        fields = {name: getattr(self, name) for name in _Contents.model_fields}
        return file.encode(_Contents(**fields).model_dump())

    def to_bytes(self) -> bytes:
        """The file that it was read from, or else a new one. Equal banks give equal bytes."""
        return self._file

    @staticmethod
    def from_bytes(data: bytes) -> "Bank":
        return _read(data, "the bank")

    def save(self, path: str | Path) -> None:
        """Write the file atomically: a reader sees the old bank or the new one, never a part."""
        write_atomically(Path(path), self.to_bytes())

    @staticmethod
    def load(path: str | Path) -> "Bank":
        return _read(Path(path), str(path))


def _read(source: Path | bytes, name: str) -> Bank:
    try:
        data = file.read(source) if isinstance(source, Path) else bytes(source)
        bank = Bank(**dict(_Contents.model_validate(file.decode(data))))
    except OSError as error:
        cause = error.strerror or str(error)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
    except InputError as error:
        cause = str(error)
    except Exception as error:  # zipfile and numpy have a dozen ways to say this
        cause = f"it is cut short, damaged, or not a bank ({error})"
    else:
        vars(bank)["_file"] = data
        return bank
    raise InputError(f"{name}: cannot load the bank: {cause}. `streamdet train` writes banks.")
