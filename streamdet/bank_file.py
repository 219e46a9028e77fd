"""The bank file: one `.npz` with a JSON manifest. docs/bank-format.md describes it."""

import json
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from streamdet.bank import GROUP_ARRAYS, Bank, Group, GroupSettings
from streamdet.errors import InputError

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**31
MAX_MANIFEST_BYTES = 2**24


class _Manifest(BaseModel):
    version: int = FORMAT_VERSION
    threshold: float = Field(gt=0, lt=1)
    false_alarms: float = Field(gt=0)
    frame_shape: tuple[PositiveInt, PositiveInt]
    groups: list[GroupSettings] = Field(min_length=1)
    report: dict[str, Any]


def encode(bank: Bank) -> bytes:
    """Equal banks give equal bytes."""
    manifest = _Manifest(
        threshold=bank.threshold,
        false_alarms=bank.false_alarms,
        frame_shape=bank.frame_shape,
        groups=[group.settings for group in bank.groups],
        report=bank.report,
    )
    arrays: dict[str, Any] = {"manifest": np.frombuffer(manifest.model_dump_json().encode(), "u1")}
    for i, group in enumerate(bank.groups):
        arrays |= {f"{i}/{n}": a for n in GROUP_ARRAYS if (a := getattr(group, n)) is not None}
    buffer = BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def read(source: Path | BinaryIO, name: str) -> Bank:
    try:
        with np.lib.npyio.NpzFile(source, allow_pickle=False) as file:  # type: ignore[arg-type]
            return _decode(file)
    except OSError as error:
        cause = error.strerror or str(error)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"manifest key {'.'.join(map(str, first['loc']))}: {first['msg']}"
    except InputError as error:
        cause = str(error)
    except Exception as error:  # zipfile and numpy have a dozen ways to say this
        cause = f"it is cut short, damaged, or not a bank ({error})"
    raise InputError(f"{name}: cannot load the bank: {cause}. `streamdet train` writes banks.")


def _decode(file: Any) -> Bank:
    if sum(member.file_size for member in file.zip.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to over {MAX_UNPACKED_BYTES // 2**30} GiB")
    if "manifest" not in file or file.zip.getinfo("manifest.npy").file_size > MAX_MANIFEST_BYTES:
        raise InputError("it has no usable manifest")
    fields = json.loads(file["manifest"].tobytes())
    if fields["version"] != FORMAT_VERSION:
        raise InputError(f"its format version is {fields['version']}; upgrade streamdet")
    manifest = _Manifest.model_validate(fields)
    groups = []
    for i, settings in enumerate(manifest.groups):
        present = (n for n in GROUP_ARRAYS if f"{i}/{n}" in file)
        groups.append(Group(settings, **{n: file[f"{i}/{n}"] for n in present}))
    return Bank(
        tuple(groups),
        manifest.threshold,
        manifest.false_alarms,
        manifest.frame_shape,
        manifest.report,
    )
