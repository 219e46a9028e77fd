"""Windows of clutter: typical ones for the filters, and the hardest for the verifiers."""

import numpy as np

from streamdet.features.pyramid import Pyramid
from streamdet.filters import ClassStatistics
from streamdet.kernels.windows import cut, standardise
from streamdet.peaks import join
from streamdet.training.parallel import each
from streamdet.training.rigid.backgrounds import Background
from streamdet.training.rigid.stack import Stack
from streamdet.training.sampling import spread

_TYPICAL, _MOST_HARD = 400, 4000
Windows = tuple[np.ndarray, np.ndarray]  # standardised windows, and which of their cells have data
Place = tuple[float, float, float]  # the scale, and the centre's row and column in cells


def clutter_statistics(backgrounds: list[Background], stack: Stack) -> ClassStatistics:
    rng, backgrounds = (
        np.random.default_rng(0),
        [background for background in backgrounds if background.free_area],
    )
    chosen = [backgrounds[i] for i in spread(np.arange(len(backgrounds)), 16)]
    size = np.array([stack.rows, stack.cols])
    jobs = []
    for background in chosen:
        room = np.array(background.image.shape[:2]) * background.unit // stack.features.cell - size
        corners = rng.integers(np.maximum(room, 1), size=(_TYPICAL // len(chosen), 2))
        jobs.append(
            (background, [(1.0, row, col) for row, col in (corners + (size - 1) / 2).tolist()])
        )
    return ClassStatistics(_cut_all(jobs, stack)[0])


def hard_negatives(
    scans: list[tuple[Background, np.ndarray]],
    stack: Stack,
    scales: tuple[float, ...],
) -> Windows:
    """The windows of the peaks in `scans`.

    Of too many, it takes the highest and a sample of the rest: a low peak can fool a verifier too.
    """
    scores = np.sort(join([peaks for _, peaks in scans])["score"])
    least = scores[-_MOST_HARD // 2] if len(scores) > _MOST_HARD else 0
    rng = np.random.default_rng(0)
    jobs = []
    for background, peaks in scans:
        drawn = rng.random(len(peaks)) * len(scores) < _MOST_HARD / 2
        hard = peaks[(peaks["score"] >= least) | drawn]
        places = sorted(hard[["level", "row", "col"]].tolist())
        jobs.append((background, [(scales[level], row, col) for level, row, col in places]))
    return _cut_all(jobs, stack)


def _cut_all(jobs: list[tuple[Background, list[Place]]], stack: Stack) -> Windows:
    starts = np.cumsum([0] + [len(places) for _, places in jobs])
    windows = np.zeros((starts[-1], stack.features.channels, stack.rows, stack.cols), np.float32)
    present = np.zeros((starts[-1], stack.rows, stack.cols), np.bool_)

    def work(job: int) -> None:
        pyramid: Pyramid = jobs[job][0].pyramid()
        for i, (scale, row, col) in enumerate(jobs[job][1], starts[job]):
            if planes := pyramid.planes(stack.features, scale):
                cut(planes.values, planes.valid, row, col, 0.0, windows[i], present[i])
                standardise(windows[i], present[i])

    each(work, range(len(jobs)))
    return windows, present
