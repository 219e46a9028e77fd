"""What users run today. Each takes float32 templates and returns a function of one frame."""

import cv2
import numpy as np
from skimage.feature import match_template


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
