"""The papers' criteria as dense matrices and plain sums. Shares no code with the package."""

import numpy as np


def shifts(chip):
    """One row per circular shift, so that `shifts(chip) @ h.ravel()` is the correlation plane."""
    rows, cols = chip.shape[-2:]
    lags = [(-r, -c) for r in range(rows) for c in range(cols)]
    return np.array([np.roll(chip, lag, axis=(-2, -1)).ravel() for lag in lags])


def energy(chips):
    """The matrix of the planes' mean square: ACE, or ASM for chips less their mean."""
    return np.mean([shifts(c).T @ shifts(c) / len(shifts(c)) for c in chips], axis=0)


def covariance(chips):
    return np.cov(chips.reshape(len(chips), -1).T, bias=True)


def least_quadratic(matrix, constraints):
    """The h that minimises hᵀ·matrix·h while each constraint row gives 1, from the KKT system."""
    c = constraints.reshape(len(constraints), -1)
    system = np.block([[matrix, c.T], [c, np.zeros((len(c), len(c)))]])
    solution = np.linalg.solve(system, np.r_[np.zeros(len(matrix)), np.ones(len(c))])
    return solution[: len(matrix)].reshape(constraints.shape[1:])


def gauss(u, v, sigma):
    return np.exp(-((u - v) ** 2) / (2 * sigma**2))


def correntropy_matrix(chips, sigma):
    """V_X of (7) and (8)."""
    x = chips.reshape(len(chips), -1).astype(float)
    d = x.shape[1]
    v = np.array([gauss(x[:, : d - lag], x[:, lag:], sigma).sum() / len(x) for lag in range(d)])
    return v[np.abs(np.arange(d)[:, None] - np.arange(d))]


def correntropy_outputs(chips, others, sigma, constraints=None):
    """(11) to (13), by the double sum."""
    w = np.linalg.inv(correntropy_matrix(chips, sigma))

    def gram(left):
        return [
            [(w * gauss(z.reshape(-1, 1) * 1.0, x.ravel(), sigma)).sum() for x in chips]
            for z in left
        ]

    c = np.ones(len(chips)) if constraints is None else constraints
    return gram(others) @ np.linalg.solve(gram(chips), c)
