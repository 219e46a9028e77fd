"""Filter maths: arrays in, arrays out."""

from streamdet.filters.correntropy import CorrentropyMace
from streamdet.filters.expansions import EigenExpansion, Expansion, FastGaussTransform
from streamdet.filters.mach import FILTER_NAMES, ClassStatistics, design
from streamdet.filters.normalised import AmplitudeNormalised, phase_only
from streamdet.filters.planes import FilterMetrics, correlate, measure

__all__ = [
    "FILTER_NAMES",
    "AmplitudeNormalised",
    "ClassStatistics",
    "CorrentropyMace",
    "EigenExpansion",
    "Expansion",
    "FastGaussTransform",
    "FilterMetrics",
    "correlate",
    "design",
    "measure",
    "phase_only",
]
