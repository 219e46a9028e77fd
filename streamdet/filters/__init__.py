"""Filter maths: arrays in, arrays out."""

from streamdet.filters.expansions import EigenExpansion, Expansion, FastGaussTransform
from streamdet.filters.mach import FILTER_NAMES, ClassStatistics, design

__all__ = [
    "FILTER_NAMES",
    "ClassStatistics",
    "EigenExpansion",
    "Expansion",
    "FastGaussTransform",
    "design",
]
