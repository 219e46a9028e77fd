"""Brings the tree of an older bank file up to the next version, in place."""

from collections.abc import Callable
from typing import Any

from streamdet.errors import InputError

# Version 1 kept no search constants. These are the ones that its banks were calibrated with.
_SEARCH_1 = {
    "inside": 0.15,
    "first_peaks": 256,
    "peaks_per_find": 16,
    "most_peaks": 4096,
    "widest": 5,
    "plateau": 0.8,
    "slope": 0.9,
    "worth_climbing": 0.9,
    "worth_searching": 1.0,
    "hopeless": 0.5,
    "rivals": 6,
    "rival_score": 0.8,
    "first_tries": 4,
    "slack": 0.8,
    "near": 0.9,
    "below": 2.5,
    "far_below": 4.0,
    "above": 1.5,
    "second_looks": 8,
    "worth_retrying": 0.0,
    "leap": 3,
    "compared": 64,
    "same_object": 0.6,
}


def _from_1(tree: dict[str, Any]) -> None:
    for group in tree["groups"]:
        decision = group["decision"]
        weights = decision.pop("score_weight"), decision.pop("correntropy_weight")
        levels, planes = group.pop("levels", None), group.pop("verifiers", None)
        verified = bool(weights[1]) or levels is not None or planes is not None
        if verified and (levels is None or planes is None):
            raise InputError("its verifiers are incomplete")
        verifier = {"kind": "correntropy", "levels": levels, "planes": planes, "standardised": True}
        decision["weights"] = weights[: 1 + verified]
        filters = len(group["partitions"]) * len(group["angles"])
        search = _SEARCH_1 | {"most_retried": filters if filters <= 512 else 0}
        group.update(features=group.pop("recipe"), verifiers=[verifier] * verified, search=search)


MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_1}
