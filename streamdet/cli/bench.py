from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamdet.errors import InputError


def bench(
    bank: Annotated[Path, Argument(help="A bank from `streamdet train`.")],
    frames: Annotated[
        Path | None, Argument(help="Your own frames: a picture, folder or video. Default: noise.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="640x512", help="Of the noise. Default: the bank's frame size.")
    ] = None,
    seconds: Annotated[float, Option(min=0, max=3600, help="How long to measure.")] = 3,
    threads: Annotated[int, Option(min=1, max=256, help="Threads within one frame.")] = 1,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Turn screening off.")] = False,
    check: Annotated[
        bool, Option("--check", help="Also compare the detections with exhaustive search.")
    ] = False,
) -> None:
    """Measure this bank's frame rate and latency on this machine, stage by stage."""
    import cv2

    from streamdet import Bank, Detector
    from streamdet.evaluation import timing
    from streamdet.evaluation.agreement import agreement

    cv2.setNumThreads(threads)
    loaded = Bank.load(bank)
    if frames:
        pictures, kind = timing.first_frames(frames), f"from {frames}"
    else:
        pictures = timing.noise_frames(_shape(size) if size else loaded.frame_shape)
        kind = "of noise (targets and clutter cost more: give your own frames)"
    detector = Detector(loaded, threads, exhaustive)
    rows, cols = pictures[0].shape[:2]
    print(f"Frames: {len(pictures)} of {cols}×{rows}, {kind}")
    print(timing.measure(detector, pictures, seconds))
    if check:
        kept, total = agreement(detector, Detector(loaded, threads, exhaustive=True), pictures)
        print(f"The screen keeps {kept} of {total} exhaustive detections")


def _shape(size: str) -> tuple[int, int]:
    cols, _, rows = size.lower().replace("×", "x").partition("x")
    if not (cols.isdecimal() and rows.isdecimal() and 0 < int(cols) * int(rows) <= 2**28):
        raise InputError(
            f"--size {size}: give columns and rows as in 640x512, up to 268 megapixels"
        )
    return int(rows), int(cols)
