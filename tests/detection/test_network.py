"""The varied recipe's fast routines, against slow and obvious ones."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from streamdet.bank import Group, Partition
from streamdet.detection.search import GroupSearch
from streamdet.detection.verify import spaced
from streamdet.features.channels import Channels
from streamdet.features.pyramid import Pyramid
from streamdet.kernels.chips import cut_chips
from streamdet.kernels.convolution import forward, pack
from streamdet.peaks import PEAK, Wanted
from streamdet.verifiers.network import Layer, Look, Network, View


def slow_layer(x, weights, biases, stride, pad):
    x = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.shape[:2], (1, 2))
    return np.einsum("nyxcij,ijco->nyxo", windows[:, ::stride, ::stride], weights) + biases


@pytest.mark.parametrize(("count", "channels"), [(1, 1), (7, 3), (9, 1)])
def test_the_forward_pass_matches_plain_sums_for_any_widths(count, channels):
    rng = np.random.default_rng(count)
    chips = expected = rng.normal(size=(count, 11, 11, channels)).astype("f4")
    layers = []
    for size, stride, pad, outputs in ((4, 2, 1, 5), (3, 1, 2, 19), (3, 2, 0, 16), (3, 1, 0, 7)):
        weights = rng.normal(0, 0.3, (size, size, expected.shape[3], outputs)).astype("f4")
        layers.append((weights, rng.normal(size=outputs).astype("f4"), stride, pad))
        expected = slow_layer(expected.clip(0) if len(layers) > 1 else expected, *layers[-1])
    found = forward(pack(*zip(*layers, strict=True), 11), chips)
    np.testing.assert_allclose(found[:, :7], expected[:, 0, 0], atol=1e-3)


@pytest.mark.parametrize("depth", [1, 3])
def test_chips_match_scipy_at_any_pose_and_past_the_edge(depth):
    rng = np.random.default_rng(0)
    image, poses = rng.random((20, 31, depth), "f4"), rng.normal(0, 2, (30, 2, 3))
    poses[:, :, 2] = rng.uniform(-10, 70, (30, 2))
    chips = np.empty((30, 9, 9, 3), "f4")
    cut_chips(image, 2.0, poses, np.ones(30, bool), chips)
    down, right = np.mgrid[-4:5, -4:5]
    for chip, pose in zip(chips, poses, strict=True):
        x, y = (np.tensordot(pose, [right, down, np.ones((9, 9))], 1) + 0.5) / 2 - 0.5
        for k in range(3):
            expected = map_coordinates(image[..., k % depth], [y, x], order=1, mode="nearest")
            np.testing.assert_allclose(chip[..., k], expected, atol=1e-4)


def test_channels_match_their_definition():
    rng = np.random.default_rng(1)
    image, (means, gains) = rng.random((13, 18, 3), "f4"), rng.random((2, 6), "f4")
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    edged = np.pad(grey, 1, "edge")
    slope = edged[1:-1, 2:] - edged[1:-1, :-2] + 1j * (edged[2:, 1:-1] - edged[:-2, 1:-1])

    def cells(values):
        return values[:12].reshape(6, 2, 9, 2).mean(axis=(1, 3))

    strength = np.sqrt(cells(abs(slope)))
    direction = cells(slope**2 / abs(slope)) / strength
    chroma = [cells(image[..., k] - image[..., 1]) for k in (2, 0)]
    expected = np.array([np.sqrt(cells(grey)), strength, direction.real, direction.imag, *chroma])
    features = Channels(cell=2, means=means, gains=gains)
    expected = (expected - means[:, None, None]) * gains[:, None, None]
    np.testing.assert_allclose(features.planes(image), expected, atol=1e-5)
    expected[4:] = 0
    np.testing.assert_allclose(features.planes(grey), expected, atol=1e-5)


def test_linear_peaks_are_the_maxima_of_the_plain_sum_at_their_own_levels():
    rng = np.random.default_rng(2)
    filters = rng.normal(0.2, 1, (3, 4, 5, 7)).astype("f4")
    filters /= np.linalg.norm(filters.reshape(3, -1), axis=1)[:, None, None, None]
    partitions = [
        Partition(label="a", width=9, height=5, gain=gain, levels=(level, level))
        for gain, level in ((1, 0), (1.1, 0), (50, 1))
    ]
    features = Channels(cell=2, means=np.array([0.7, 0.7, 0, 0], "f4"))
    masks = np.ones((3, 5, 7), bool)
    group = Group(
        features=features, partitions=partitions, filters=filters, masks=masks, correlation="linear"
    )
    pyramid = Pyramid(rng.random((90, 150), "f4"))
    peaks = GroupSearch(group).find(pyramid, Wanted(0.1, keep=4000))

    planes = np.pad(pyramid.planes(features).values, ((0, 0), (2, 2), (3, 3)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(planes, (5, 7), (1, 2))
    scores = np.einsum("cyxij,fcij,f->fyx", windows, filters[:2], [1, 1.1])
    best = scores.max(axis=0).astype("f4")
    tops = np.argwhere((best == cv2.dilate(best, None)) & (best > 0.1))
    rows, cols = peaks["row"].astype(int), peaks["col"].astype(int)
    assert len(tops) > 50 and sorted(zip(rows, cols, strict=True)) == list(map(tuple, tops))
    np.testing.assert_allclose(peaks["score"], best[rows, cols], atol=1e-4)
    assert (peaks["partition"] == scores.argmax(axis=0)[rows, cols]).all()


def test_spacing_matches_opencvs_suppression():
    rng, peaks = np.random.default_rng(3), np.zeros(300, PEAK)
    boxes = rng.uniform((0, 0, 10, 10), (150, 100, 60, 40), (300, 4))
    peaks["x"], peaks["y"] = (boxes[:, :2] + boxes[:, 2:] / 2).T
    peaks["width"], peaks["height"] = boxes[:, 2:].T
    merit = rng.random(300)
    expected = cv2.dnn.NMSBoxes(boxes, merit, 0, 0.4).tolist()
    assert spaced(peaks, np.argsort(-merit), 0.4, 999).tolist() == expected
    assert spaced(peaks, np.argsort(-merit), 0.4, 9).tolist() == expected[:9]


@pytest.mark.parametrize(("spacing", "kept"), [(1.0, [0, 1, 2]), (0.7, [1, 2])])
def test_of_peaks_on_one_object_only_the_best_gets_another_look(spacing, kept):
    """The network likes chips that brighten to the right, and leaves each box where it is."""
    view = View(
        labels=["a"],
        size=20,
        smallest=8,
        offset=(0, 0),
        side=4,
        context=1,
        floor=1,
        colour=False,
        angles=False,
    )
    weights = np.zeros((4, 4, 1, view.outputs), "f4")
    weights[:, 3, 0, 0] = 1
    layer = Layer(weights=weights, biases=np.zeros(view.outputs, "f4"), stride=1, pad=0)
    network = Network(view=view, networks=[[layer]], looks=[Look(), Look(spacing=spacing)])
    peaks = np.zeros(3, PEAK)
    peaks["x"], peaks["y"], peaks["scale"] = (30, 31, 70), 20, 1
    pyramid = Pyramid(np.tile(np.linspace(0, 1, 100, dtype="f4") ** 2, (40, 1)))
    logits = network.scorer(SimpleNamespace(labels=("a",)))(pyramid, peaks, np.arange(3))
    assert np.flatnonzero(np.isfinite(logits)).tolist() == kept
