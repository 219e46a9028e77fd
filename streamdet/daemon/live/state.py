"""The figures that the page shows of each stream and each bank."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from streamdet.daemon.live.pulse import Pulse
from streamdet.daemon.live.watch import View
from streamdet.daemon.snapshot import Key
from streamdet.daemon.streams import Input, Stream
from streamdet.drawing.colours import Colour, label_colours


def shown_streams(inputs: Sequence[Input]) -> dict[Key, Stream]:
    streams: dict[Key, Stream] = {}
    for input in inputs:
        named = input.streams.copy()
        # The unnamed stream counts bad messages, and stands in for an input with no sender.
        unnamed = {"": input.unnamed} if input.unnamed.received or not named else {}
        streams |= {(input.name, name): s for name, s in sorted((named | unnamed).items())}
    return streams


def stream_figures(
    stream: Stream, pulse: Pulse, view: View | None, addresses: Sequence[str], now: float
) -> dict[str, Any]:
    latencies = [view.latencies_s.popleft() for _ in range(len(view.latencies_s))] if view else []
    return {
        "input": stream.input.name,
        "source": stream.source,
        "condition": pulse.condition(stream, now),
        "reasons": pulse.reasons(stream),
        "binds": bool(stream.input.setup.config.bind),
        "addresses": addresses,
        "processed": stream.processed,
        "dropped": {reason: count for reason, count in stream.dropped.items() if count},
        "missing": stream.missing,
        "silent_s": None if pulse.message_at is None else now - pulse.message_at,
        "result_age_s": None if pulse.result_at is None else now - pulse.result_at,
        "has_picture": bool(view and view.latest),
        "median_s": statistics.median(latencies) if latencies else None,
        "worst_s": max(latencies, default=None),
    }


def bank_figures(inputs: Sequence[Input]) -> list[dict[str, Any]]:
    banks: dict[str, dict[str, Any]] = {}
    for input in inputs:
        settings = input.setup.settings
        for name, bank in settings.banks.items():
            facts = {"name": name, "hash": bank.content_hash, "labels": bank.labels, "uses": []}
            floor = settings.floor(name)
            banks.setdefault(name, facts)["uses"].append(
                {"input": input.name, "threshold": bank.threshold, "min_confidence": floor}
            )
    return list(banks.values())


def colours(banks: Sequence[Mapping[str, Any]]) -> dict[str, Colour]:
    return label_colours(label for bank in banks for label in bank["labels"])
