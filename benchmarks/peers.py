"""What users run today. Each takes float32 templates and returns a function of one frame."""

import cv2
import numpy as np
from skimage.feature import match_template

from streamdet import Detection
from streamdet.features.protocol import grey


def opencv(templates):
    """`matchTemplate` in its fastest form: float32, into reused arrays, keeping the best score."""
    planes = {}

    def search(frame):
        frame = frame.astype(np.float32)
        for template in templates:
            key = frame.shape, template.shape
            planes[key] = cv2.matchTemplate(frame, template, cv2.TM_CCOEFF_NORMED, planes.get(key))
            cv2.minMaxLoc(planes[key])

    return search


def opencv_dft(templates, shape):
    """One forward transform and cached spectra. It does less than the others: no normalising."""
    rows, cols = map(cv2.getOptimalDFTSize, shape)

    def spectrum(image):
        bottom, right = rows - image.shape[0], cols - image.shape[1]
        return cv2.dft(cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT))

    spectra = [spectrum(template - template.mean()) for template in templates]

    def search(frame):
        transformed = spectrum(frame.astype(np.float32))
        for cached in spectra:
            product = cv2.mulSpectrums(transformed, cached, 0, conjB=True)
            cv2.minMaxLoc(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))

    return search


def scikit_image(templates):
    def search(frame):
        frame = frame.astype(np.float32)
        for template in templates:
            match_template(frame, template).argmax()

    return search


def crop_matcher(examples, labels, count=24, most=100):
    """A detector from `count` training crops of twice the box, shared among the labels."""
    crops = {label: [] for label in sorted(labels)}
    for example in examples:
        for box in (box for box in example.boxes if box.label in crops):
            size = round(2 * box.width), round(2 * box.height)
            crops[box.label].append(
                (box, cv2.getRectSubPix(grey(example.pixels), size, (box.x, box.y)))
            )
    spaced = (np.linspace(0, len(own) - 1, count // len(crops)) for own in crops.values())
    chosen = [own[round(i)] for own, at in zip(crops.values(), spaced, strict=True) for i in at]

    def search(frame):
        found = []
        for box, crop in chosen:
            down, across = (side // 4 for side in crop.shape)
            padded = cv2.copyMakeBorder(grey(frame), down, down, across, across, cv2.BORDER_REFLECT)
            if np.less(padded.shape, crop.shape).any():
                continue
            scores = cv2.matchTemplate(padded, crop, cv2.TM_CCOEFF_NORMED)
            tops = np.argwhere(scores == cv2.dilate(scores, np.ones((9, 9), "u1")))
            for r, c in tops[np.argsort(-scores[*tops.T])[:most]].tolist():
                x, y = c - across + (crop.shape[1] - 1) / 2, r - down + (crop.shape[0] - 1) / 2
                score = float(scores[r, c])
                found.append(Detection(box.label, x, y, box.width, box.height, score, score))
        boxes = [(d.x - d.width / 2, d.y - d.height / 2, d.width, d.height) for d in found]
        kept = cv2.dnn.NMSBoxes(boxes, [d.score for d in found], 0, 0.3)
        return [found[i] for i in kept[:most]]

    return search
