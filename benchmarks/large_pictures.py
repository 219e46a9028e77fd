"""Made-up 5-megapixel inspection pictures: clips and LEDs from ../shared/data/parts among gears."""

import cv2
import numpy as np

from streamdet.labels import Box, Example
from streamdet.media import read_image
from tests.scenes import DATA, paste


def large_pictures(seeds):
    clip, led, clips = (read_image(DATA / f"parts/{name}.png") for name in ("clip", "led", "clips"))
    gear = clips[20:220, 25:225]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        frame = cv2.resize(
            rng.uniform(150, 220, (6, 7)), (2448, 2048), interpolation=cv2.INTER_CUBIC
        )
        boxes = []
        for i, cell in enumerate(rng.permutation(42)[:9]):
            label, part = (("clip", clip), ("led", led), ("", gear))[i % 3]
            top, left = cell // 7 * 340, cell % 7 * 340
            x, y, angle = *rng.uniform(150, 190, 2), rng.uniform(0, 360)
            ink = None if label == "led" else 1 - part / 255
            pixels = part if label == "led" else np.full(part.shape, 30)
            paste(frame[top : top + 340, left : left + 340], pixels, x, y, angle, alpha=ink)
            if label:
                height, width = part.shape
                corner = left + x - (width - 1) / 2, top + y - (height - 1) / 2
                boxes.append(Box(label, *corner, width, height, angle=angle))
        frame += rng.standard_normal(frame.shape, np.float32) * 4
        yield Example(f"picture {seed}", frame.clip(0, 255).astype(np.uint8), tuple(boxes))
