"""Weighs the MACH score and the correntropy into one logit."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from streamdet.peaks import join

# Keeps the weights finite when the targets and the rest do not overlap, so that confidences do not
# saturate into ties.
_WEIGHT_DECAY = 3e-3
FIRST_WEIGHTS = np.array([1.0, 0.5, 0.0])  # of the score, the correntropy and 1, before any fit


def scores_of(peaks: np.ndarray) -> np.ndarray:
    return np.column_stack([peaks["score"], peaks["verifier_scores"][:, 0], np.ones(len(peaks))])


def hardest(peaks: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    return peaks[np.argsort(-scores_of(peaks) @ weights, kind="stable")[:count]]


def fit_weights(
    positives: np.ndarray, objects: np.ndarray, background: np.ndarray, count: int
) -> np.ndarray:
    """Logistic regression with even odds, and no negative weight: more alike is never worse.

    The negatives are `objects`, and the `count` hardest of `background`. Those depend on the
    weights, so they are picked within the cost, which stays convex.
    """
    count, fixed = min(count, len(background)), len(positives) + len(objects)
    signs = np.repeat([1.0, -1.0], [len(positives), len(objects) + count])
    shares = np.where(signs > 0, 0.5 / len(positives), 0.5 / (len(objects) + count))
    inputs = scores_of(join([positives, objects, hardest(background, FIRST_WEIGHTS, count)]))
    centre = shares @ inputs * (1, 1, 0)
    spread = np.sqrt(shares @ np.square(inputs - centre)) + 1e-9
    inputs = (inputs - centre) / spread * signs[:, None]
    pool = (centre - scores_of(background)) / spread

    def cost(w: np.ndarray) -> tuple[float, np.ndarray]:
        if count:
            inputs[fixed:] = pool[np.argpartition(pool @ w, count - 1)[:count]]
        margins, decay = inputs @ w, _WEIGHT_DECAY * w * (1, 1, 0)
        slope = decay - (shares * expit(-margins)) @ inputs
        return shares @ np.logaddexp(0, -margins) + decay @ w / 2, slope

    w = (
        minimize(cost, (1, 0, 0), jac=True, bounds=((0.05, None), (0, None), (None, None))).x
        / spread
    )
    return np.array([w[0], w[1], w[2] - w @ centre])
