"""Random crops of real pictures: in their own picture, and under known poses and faults."""

import cv2
import numpy as np
import pytest

from benchmarks.crops import FAULTS, crops
from benchmarks.templates import pose_errors
from streamdet import Detector

pytestmark = pytest.mark.slow


def plain_correlation(crop, frame, found):
    """Over the part of the box that is inside the frame."""
    corner = found.x - (crop.width - 1) / 2, found.y - (crop.height - 1) / 2
    seen = cv2.warpAffine(
        frame.astype(np.float32),
        np.column_stack([np.eye(2), corner]),
        (crop.width, crop.height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=np.nan,
    )
    inside = np.isfinite(seen)
    return np.corrcoef(seen[inside], crop.pixels[inside])[0, 1]


def test_a_crop_is_found_first_at_every_grid_offset_with_no_strays():
    for crop in crops(seed=0, count=30, least=24, most=260):
        bank = crop.bank()
        detector, cell = Detector(bank), bank.groups[0].features.cell
        padded = np.pad(crop.picture, ((cell, 0), (cell, 0)), mode="edge")
        for down, across in np.ndindex(cell, cell):
            frame = padded[cell - down :, cell - across :]
            first, *others = detector.detect(frame)
            error = np.hypot(first.x - across - crop.centre[0], first.y - down - crop.centre[1])
            assert error <= 0.1 and first.score > 0.99, crop[1:]
            assert all(plain_correlation(crop, frame, other) >= 0.6 for other in others), crop[1:]


@pytest.fixture(scope="module")
def errors():
    return pose_errors(seed=0, count=40)


def test_the_pose_is_exact(errors):
    pixels, degrees, percent = np.sqrt(np.mean(errors["none"] ** 2, axis=0))
    assert pixels <= 0.03 and degrees <= 0.03 and percent <= 0.1


def test_light_and_cover_do_not_lose_the_part(errors):
    held = np.array([errors[fault][:, 0] <= 0.3 for fault in FAULTS])
    assert held.mean() >= 0.95
    assert held.mean(axis=1).min() >= 0.9  # 40 crops cannot tell one fault's rate more closely
