"""The settings that training chooses by cross-validation, unless the user pins them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from streamdet.errors import InputError
from streamdet.features.protocol import Features
from streamdet.filters import FILTER_NAMES

MATCHED = 1000.0  # so much white noise that a MACH filter is the mean template


class Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    features: str = "intensity"
    cell: int = Field(default=1, ge=1, le=1024)  # pixels a side of one feature position
    window: float = Field(default=1.0, ge=0.25, le=1.5)  # as a fraction of the box
    partitions: int = Field(default=1, ge=1, le=1000)  # for each class, at most
    filter: str = "mach-tradeoff"
    gamma: float = Field(default=1.0, ge=0)  # weight of the clutter's correlation energy
    delta: float = Field(default=MATCHED, ge=0)  # weight of white noise
    verifier: bool = True
    sigma: float = Field(
        default=1.4, ge=0.3, le=10
    )  # kernel width, in the window's standard deviations
    loading: float = Field(
        default=3.0, gt=0
    )  # white noise in the verifier's V, over its mean spectrum

    def but(self, **changes: Any) -> "Choices":
        return self.model_copy(update=changes)


def checked_pins(pins: dict[str, Any]) -> dict[str, Any]:
    """The pins that are not None, with their proper types."""
    pins = {name: value for name, value in pins.items() if value is not None}
    try:
        choices = Choices(**pins)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} = {first['input']!r}: {first['msg']}") from None
    if choices.features not in (kinds := Features.kinds()):
        raise InputError(f"features = {choices.features!r}: choose from {', '.join(kinds)}")
    if choices.filter not in FILTER_NAMES:
        raise InputError(f"filter = {choices.filter!r}: choose from {', '.join(FILTER_NAMES)}")
    if choices.cell & (choices.cell - 1):
        raise InputError(f"cell = {choices.cell}: choose a power of two")
    return {name: getattr(choices, name) for name in pins}
