"""Fig. 1 of the correntropy paper: ROC curves for BTR60 against the confuser T62."""

import argparse

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers.common import SIGMA, mstar_chips, print_table
from streamdet.filters import ClassStatistics, CorrentropyMace, FastGaussTransform, design


def scorers(chips):
    h = design("mace", ClassStatistics(chips))
    fast = FastGaussTransform(SIGMA, chips, order=4, clusters=4)
    return {
        "MACE": lambda z: np.tensordot(z, h),
        "Correntropy MACE": CorrentropyMace.fit(chips, SIGMA).score,
        "Fast Gauss transform, p = k = 4": CorrentropyMace.fit(chips, SIGMA, expansion=fast).score,
    }


def area(true, false):
    """The area under the ROC curve: the chance that a target outscores a confuser."""
    return (np.sign(true[:, None] - false).mean() + 1) / 2


def by_sigma(targets, confusers):
    for sigma in (0.0125, 0.025, 0.05, 0.2, 0.4):
        score = CorrentropyMace.fit(targets[::2], sigma).score
        yield sigma, f"{area(score(targets[1::2]), score(confusers)):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", help="also draw the curves into this picture file")
    path = parser.parse_args().figure
    figure = Figure(figsize=(10, 7), layout="constrained")
    for first, column in zip((0, 180), figure.subplots(2, 2).T, strict=True):
        targets, confusers = mstar_chips("BTR60", first), mstar_chips("T62", first)
        rows = []
        for name, score in scorers(targets[::2]).items():
            true, false = score(targets), score(confusers)
            rows.append((name, f"{area(true, false):.3f}", f"{area(true[1::2], false):.3f}"))
            for axes, kind, tested in zip(
                column, ("all", "unseen"), (true, true[1::2]), strict=True
            ):
                levels = np.sort(np.r_[tested, false])[:, None]
                axes.plot((false >= levels).mean(1), (tested >= levels).mean(1), label=name)
                title = f"{first}–{first + 179}°, {kind} chips"
                axes.set(title=title, xlabel="T62 passed", ylabel="BTR60 found")
                axes.legend(loc="lower right")
        print_table(
            f"Aspects {first}–{first + 179}°: {len(targets)} BTR60 chips, "
            f"{len(targets[::2])} of them for training, and {len(confusers)} T62 chips",
            ("Filter", "AUC, all chips", "AUC, unseen chips"),
            rows,
        )
        print_table(
            "The correntropy MACE at other kernel widths",
            ("σ", "AUC, unseen chips"),
            by_sigma(targets, confusers),
        )
    if path:
        figure.savefig(path)


if __name__ == "__main__":
    main()
