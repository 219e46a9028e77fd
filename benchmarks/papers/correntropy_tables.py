"""Tables 1 and 2 of the correntropy paper: time and error against the direct sum.

The direct sum needs V⁻¹ as a dense matrix, so this takes about 1 GB and a minute.
"""

import time

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from benchmarks.papers.common import SIGMA, mstar_chips, print_table
from streamdet.filters import CorrentropyMace, FastGaussTransform
from streamdet.filters.correntropy import correntropy_lags, kernel_matrix
from streamdet.filters.toeplitz import ToeplitzInverse

TRAINING_CHIPS = 60
STEPS = (2, 6, 10, 14, 20)


def timed(job, repeats):
    """The job's result, and its shortest time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return result, min(times)


def gauss(difference):
    return np.exp(difference * difference * (-0.5 / SIGMA**2))


def direct_row(z, x, w):
    """One chip's row of (13), as printed. Blocks that stay in cache are the fastest numpy form."""
    return [
        sum(np.vdot(w[i : i + 8], gauss(z[i : i + 8, None] - chip)) for i in range(0, len(z), 8))
        for chip in x
    ]


def exact_matrix(z, x, w):
    """(13) for every chip. 8-bit pixels take 256 values, so equal terms can be summed together."""
    levels, pixels = np.rint(255 * z).astype(int), np.arange(z.shape[1])
    tables = (w @ gauss(chip[:, None] - np.arange(256) / 255) for chip in x)
    return np.array([table[pixels, levels].sum(axis=1) for table in tables]).T


class Experiment:
    def __init__(self):
        targets, confusers = mstar_chips("BTR60"), mstar_chips("T62")
        self.train = targets[::2][:TRAINING_CHIPS]
        self.test = np.concatenate([targets, confusers])
        self.is_target = np.arange(len(self.test)) < len(targets)
        self.x, self.z = (chips.reshape(len(chips), -1) for chips in (self.train, self.test))
        x, d = self.x, self.x.shape[1]

        lags = [gauss(x[:, : d - lag] - x[:, lag:]).sum() / len(x) for lag in range(d)]
        w = np.ascontiguousarray(linalg.inv(linalg.toeplitz(lags)))
        self.k_xx, self.k_zx = np.split(exact_matrix(np.r_[x, self.z], x, w), [len(x)])
        self.outputs = self.k_zx @ np.linalg.solve(self.k_xx, np.ones(len(x)))
        row, self.direct_s = timed(lambda: direct_row(self.z[-1], x, w), 2)
        np.testing.assert_allclose(row, self.k_zx[-1], rtol=1e-9)

    def run(self, order=None, clusters=None):
        """Return the model, its times to train and to score a chip, and each output's error."""

        def fit():
            expansion = FastGaussTransform(SIGMA, self.train, order, clusters) if order else None
            model = CorrentropyMace.fit(self.train, SIGMA, expansion=expansion)
            model.score(self.train[0])  # builds the table, which is part of training
            return model

        model, train_s = timed(fit, 2)
        outputs, score_s = timed(lambda: [model.score(chip) for chip in self.test], 5)
        return model, train_s, score_s / len(self.test), np.abs(outputs - self.outputs)

    def table_1(self):
        inverse = ToeplitzInverse(correntropy_lags(self.x, SIGMA))
        columns = {"Fast Gauss transform, p = k = 4": self.run(4, 4), "Eigen-expansion": self.run()}
        for name, (model, train_s, score_s, error) in columns.items():
            k_xx, k_zx = (
                np.abs(kernel_matrix(chips, self.x, inverse, model.expansion) - exact)
                for chips, exact in ((self.x, self.k_xx), (self.z, self.k_zx))
            )
            means = {
                "K_XX": k_xx,
                "K_ZX, targets": k_zx[self.is_target],
                "K_ZX, confusers": k_zx[~self.is_target],
                "outputs, targets": error[self.is_target],
                "outputs, confusers": error[~self.is_target],
            }
            rows = [
                ("Training", f"{train_s:.2f} s"),
                ("Scoring a chip", f"{score_s * 1e6:.1f} µs"),
                ("Speed-up in scoring", f"{self.direct_s / score_s:,.0f}×"),
                *((f"Mean error of {what}", f"{e.mean():.1e}") for what, e in means.items()),
                ("Worst error of an output", f"{error.max():.1e}"),
            ]
            print_table(f"Table 1: {name}", ("Terms", model.expansion.terms), rows)

    def table_2(self):
        rows = []
        for order, clusters in [(p, 4) for p in STEPS] + [(4, k) for k in STEPS]:
            _, train_s, score_s, error = self.run(order, clusters)
            rows.append(
                (order, clusters, f"{train_s:.2f}", f"{score_s * 1e6:.1f}", f"{error.mean():.1e}")
            )
        print_table("Table 2", ("p", "k", "Training (s)", "Scoring (µs)", "Mean error"), rows)


def main():
    with threadpool_limits(1):
        experiment = Experiment()
        n = len(experiment.train)
        print(f"{n} training chips, {len(experiment.test)} test chips, σ = {SIGMA}")
        print(f"Direct sum: {experiment.direct_s:.2f} s a chip")
        print(f"Direct K_XX, as {n} times that: {n * experiment.direct_s:.0f} s")
        experiment.table_1()
        experiment.table_2()


if __name__ == "__main__":
    main()
