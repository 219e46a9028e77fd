"""The bank file: one `.npz` with a JSON manifest. docs/bank-format.md describes it.

In memory it is a tree of dictionaries and lists. Each array is stored under its path in that tree.
"""

import json
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from streamdet.bank.migrations import MIGRATIONS
from streamdet.errors import InputError

FORMAT_VERSION = 2
MAX_BYTES = 2**31
MAX_MANIFEST_BYTES = 2**24


def encode(tree: dict[str, Any]) -> bytes:
    arrays: dict[str, Any] = {}

    def without_arrays(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray):
            arrays[path] = node
            return None
        if isinstance(node, dict):
            return {key: without_arrays(value, f"{path}/{key}") for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [without_arrays(value, f"{path}/{i}") for i, value in enumerate(node)]
        return node

    groups = [without_arrays(group, str(i)) for i, group in enumerate(tree["groups"])]
    manifest = json.dumps({"version": FORMAT_VERSION, **tree, "groups": groups}, allow_nan=False)
    np.savez(buffer := BytesIO(), manifest=np.frombuffer(manifest.encode(), "u1"), **arrays)
    return buffer.getvalue()


def read(path: Path) -> bytes:
    with path.open("rb") as file:
        if (size := file.seek(0, 2)) > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES // 2**30} GiB")
        file.seek(0)
        return file.read(size)


def decode(data: bytes) -> dict[str, Any]:
    """The tree, in the present version's form."""
    with np.lib.npyio.NpzFile(BytesIO(data), allow_pickle=False) as file:
        archive: Any = file.zip
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"it unpacks to over {MAX_BYTES // 2**30} GiB")
        if "manifest" not in file or archive.getinfo("manifest.npy").file_size > MAX_MANIFEST_BYTES:
            raise InputError("it has no usable manifest")
        tree = json.loads(file["manifest"].tobytes())
        if (version := tree.pop("version")) not in (*MIGRATIONS, FORMAT_VERSION):
            raise InputError(f"its format version is {version}; upgrade streamdet")
        for path in set(file) - {"manifest"}:
            *parents, name = (int(key) if key.isdigit() else key for key in path.split("/"))
            node = tree["groups"]
            for key in parents:
                node = node[key]
            node[name] = file[path]
    for older in range(version, FORMAT_VERSION):
        MIGRATIONS[older](tree)
    return tree
