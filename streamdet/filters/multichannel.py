"""MACH in the spatial domain, for small windows of several channels that are not independent.

Windows are rows of a matrix, with the background's mean already taken off.
"""

import numpy as np


def loaded(covariance: np.ndarray, noise: float) -> np.ndarray:
    """With white noise of `noise` times its mean variance."""
    white = noise * float(covariance.diagonal().mean()) + 1e-9
    return covariance + white * np.eye(len(covariance))


def multichannel_mach(
    examples: np.ndarray, clutter: np.ndarray, scatter_weight: float
) -> tuple[np.ndarray, float]:
    """h = (C + αS)⁻¹ x̄ with unit norm, and the deviation of its output on clutter.

    C is `clutter`, the second moments of the background across cells and channels, already
    `loaded`. S is the scatter of the `examples` about their mean x̄.
    """
    mean = examples.mean(axis=0)
    scatter = (examples - mean).T @ (examples - mean) / len(examples)
    h = np.linalg.solve(clutter + scatter_weight * scatter, mean + 1e-9)
    h /= np.linalg.norm(h)
    return h, float(np.sqrt(h @ clutter @ h))
