"""Reading a config, and saying everything that is wrong with it at once."""

import os
import resource
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from streamdet.config.schema import Config, InputConfig, Section
from streamdet.errors import InputError
from streamdet.processing.settings import SearchSettings
from streamdet.transport import RESULTS_ADDRESS
from streamdet.wire.frames import show

MAX_CONFIG_BYTES = 4 * 2**20
# What a running daemon cannot change. A reload applies every other key.
RESTART_KEYS = (
    *("workers", "http", "output.socket", "output.bind", "output.connect", "output.keepalive_s"),
    *("output.curve.secret_key", "output.curve.server_key", "cluster", "processes"),
)
# An address takes three ZeroMQ sockets, of which a process can have 65,535, and a connection.
_FILES_AN_ADDRESS, _OTHER_FILES, _MAX_ADDRESSES = 4, 128, 10_000

Problem = tuple[str, str]  # a key, and what is wrong with it


def load_config(path: str | Path) -> Config:
    """Read a config file and every file that it names. Raises InputError, listing every fault."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if data.startswith(b"PK\3\4"):
            raise InputError(f"{path}: this looks like a bank, not a config; give it with --bank")
        if len(data) > MAX_CONFIG_BYTES:
            raise InputError(f"{path}: over {MAX_CONFIG_BYTES:,} bytes, so it is not a config")
        table = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the config: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8"
        ) from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    return parse_config(table, Path(path).absolute().parent, str(path))


def parse_config(table: dict[str, Any], folder: Path = Path(), origin: str = "config") -> Config:
    """Validate a config's table. Paths in it are relative to `folder`."""
    problems = list(_conflicts(table))
    try:
        config = Config.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        problems = [*map(_explain, error.errors()), *problems]
    else:
        problems += [*_misfits(config), *_shared_folders(config)]
    if problems:
        lines = "".join(f"\n  {key}: {text}" for key, text in problems)
        raise InputError(f"{origin}: {len(problems)} error{'s' * (len(problems) > 1)}{lines}")
    return config


def search_settings(config: Config, name: str) -> SearchSettings:
    """What is done to each frame of the input called `name`."""
    inputs = {entry.name: entry for entry in config.inputs}
    if name not in inputs:
        raise InputError(f"the config has no input {name!r}; it has {', '.join(map(repr, inputs))}")
    entry = inputs[name]
    return SearchSettings(
        banks={bank: config.banks[bank].bank for bank in entry.banks or config.banks},
        min_confidence=entry.min_confidence,
        roi=entry.roi,
        mask=entry.mask,
        colour=entry.colour,
        invalid_value=entry.invalid_value,
        max_detections=config.limits.max_detections,
        limits=config.limits.frame,
    )


def sharing_banks(old: Config, new: Config) -> Config:
    """`new`, with the old copy of each bank that is unchanged, so that only one is in memory."""
    known = {entry.bank.content_hash: entry for entry in old.banks.values()}
    banks = {name: known.get(entry.bank.content_hash, entry) for name, entry in new.banks.items()}
    return new.model_copy(update={"banks": banks})


def needing_restart(old: Config, new: Config) -> list[str]:
    """The keys that differ and that a reload cannot apply."""

    def look_up(value: Any, key: str) -> Any:
        for name in key.split("."):
            value = getattr(value, name, None)
        return value

    changed = []
    for key in RESTART_KEYS:
        before, after = look_up(old, key), look_up(new, key)
        if isinstance(before, Section) and isinstance(after, Section):
            changed += [f"{key}.{name}" for name, value in before if value != getattr(after, name)]
        elif before != after:
            changed.append(key)
    return changed


def _explain(error: Mapping[str, Any]) -> Problem:
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]]
    key = "".join(parts).removeprefix(".")
    if error["type"] == "extra_forbidden":
        return key, f"unknown key{_suggest(error['loc'][-1])}"
    if error["type"] == "missing":
        return key, "is required"
    if error["type"] == "value_error":
        return key, str(error["ctx"]["error"])
    if key == "inputs" and error["type"] == "list_type":
        return key, "write [[inputs]], with two pairs of brackets"
    if error["type"] in ("model_type", "dict_type"):
        return key, f"should be a table, not {show(error['input'])}"
    return key, f"{error['msg'].removeprefix('Input ')}, not {show(error['input'])}"


def _suggest(key: str) -> str:
    def sections(base: type[Section]) -> list[type[Section]]:
        return [found for kind in base.__subclasses__() for found in (kind, *sections(kind))]

    known = {f.alias or name for kind in sections(Section) for name, f in kind.model_fields.items()}
    if key in known:
        return " in this table; it belongs under another heading, or above them all"
    return "".join(
        f"; did you mean {close!r}?" for close in get_close_matches(key.lower(), known, 1)
    )


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _strings(value: Any) -> list[str]:
    return [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, str)]


def _conflicts(table: dict[str, Any]) -> Iterator[Problem]:
    """Keys that do not go together. Reads the raw table, so that no other error can hide one."""
    output, entries = _table(table.get("output")), table.get("inputs")
    inputs = {
        f"inputs[{index}]": entry
        for index, entry in enumerate(entries if isinstance(entries, list) else [])
        if isinstance(entry, dict)
    }
    if table.get("processes") and "cluster" in table:
        yield "processes", "cannot go with `[cluster]`, whose workers run on Ray"
    names: dict[str, str] = {}
    for key, entry in inputs.items():
        for name in _strings(entry.get("name")):
            if names.setdefault(name, key) != key:
                yield f"{key}.name", f"{name!r} is already the name of {names[name]}"
        for name, text in _input_conflicts(entry, _table(table.get("banks")), output):
            yield f"{key}.{name}", text
    bound = {} if output.keys() & {"bind", "connect"} else {RESULTS_ADDRESS: "output"}
    for key, entry in (inputs | {"output": output}).items():
        given = [name for name in ("bind", "connect") if entry.get(name, []) != []]
        if len(given) != 1 and (key != "output" or entry.keys() & {"bind", "connect"}):
            yield key, "give either `connect` or `bind`"
        for name in given:
            addresses = _strings(entry[name])
            if len(set(addresses)) < len(addresses):
                yield f"{key}.{name}", "lists an address twice"
        if key == "output" and max(len(_strings(entry.get(n))) for n in ("bind", "connect")) > 1:
            yield key, "takes one address"
        for address in _strings(entry.get("bind")):
            if not address.endswith((":*", ":0")) and bound.setdefault(address, key) != key:
                yield f"{key}.bind", f"{address} is already bound by {bound[address]}"
        curve = entry.get("curve")
        if isinstance(curve, dict) and bool(curve.get("allowed_keys")) == ("server_key" in curve):
            yield (
                f"{key}.curve",
                "give either `allowed_keys` (as server) or `server_key` (as client)",
            )


def _input_conflicts(
    entry: dict[str, Any], banks: dict[str, Any], output: dict[str, Any]
) -> Iterator[Problem]:
    subscribes = entry.get("socket", "sub") == "sub"
    if entry.get("overload") == "block":
        if subscribes:
            yield "overload", '"block" cannot slow a publisher; use socket = "pull" or "router"'
        if output.get("socket", "pub") == "pub":
            yield "overload", '"block" needs output.socket = "push", as "pub" discards results'
        addresses = _strings(entry.get("bind")) + _strings(entry.get("connect"))
        if any(address.startswith("ipc://") for address in addresses):
            why = "ZeroMQ loses the last frames of a slowed ipc sender when it closes"
            yield "overload", f'"block" needs an address such as tcp://127.0.0.1:5555: {why}'
    if "topics" in entry and not subscribes:
        yield "topics", 'only socket = "sub" has topics'
    raw = entry.get("format") == "raw"
    for name in ("dtype", "shape"):
        if raw != (name in entry):
            yield name, 'format = "raw" needs it' if raw else 'only format = "raw" takes it'
    used = _strings(entry.get("banks")) or list(banks)
    for name in used:
        if name not in banks:
            yield "banks", f"there is no [banks.{name}]"
    for name in _table(entry.get("min_confidence")):
        if name not in used:
            yield "min_confidence", f"{name!r} is not one of this input's banks"


def _misfits(config: Config) -> Iterator[Problem]:
    """Values that are each valid, but with which the daemon could not start, or find anything."""
    addresses = sum(len(entry.bind or entry.connect) for entry in config.inputs)
    needed = _FILES_AN_ADDRESS * addresses + _OTHER_FILES
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if addresses > _MAX_ADDRESSES:
        yield "inputs", f"have over {_MAX_ADDRESSES:,} addresses; let the senders connect instead"
    elif allowed != resource.RLIM_INFINITY and needed > allowed:
        yield "inputs", f"need {needed:,} open files, but the limit (ulimit -Hn) is {allowed:,}"
    for index, entry in enumerate(config.inputs):
        for name, text in _input_misfits(entry):
            yield f"inputs[{index}].{name}", text


def _input_misfits(entry: InputConfig) -> Iterator[Problem]:
    size = entry.shape[:2] if entry.shape else None if entry.mask is None else entry.mask.shape
    if size and entry.mask is not None and entry.mask.shape != tuple(size):
        yield "mask", f"has shape {list(entry.mask.shape)}, but the frames have {size}"
    if size and entry.roi and (entry.roi[0] >= size[1] or entry.roi[1] >= size[0]):
        yield "roi", f"lies outside frames of {size[1]}×{size[0]} pixels"
    if entry.format not in ("streamdet", "imagezmq") and set(entry.sources) - {entry.name}:
        yield "sources", f"in this format the only source is the input's name, {entry.name!r}"


def _shared_folders(config: Config) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for index, entry in enumerate(config.inputs):
        if entry.evidence:
            owner = owners.setdefault(os.path.realpath(entry.evidence.folder), entry.name)
            if owner != entry.name:
                yield f"inputs[{index}].evidence.folder", f"is that of {owner!r}; give each its own"
