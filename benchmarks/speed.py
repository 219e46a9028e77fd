"""`Detector.detect` beside its peers: medians, one thread, taking turns in one process.

python -m benchmarks.speed [--banks DIR] [NAME ...]
"""

import subprocess
import sys
import time
from functools import cache

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.banks import DATA, SCENES, arguments, bank_for
from streamdet import Detector
from streamdet.evaluation.agreement import agreement
from streamdet.labels import read_examples
from streamdet.media import decode_image, read_frames, read_image

FRAMES = {
    "sar": "sar-scenes/labels.csv",
    "sar-three": "sar-scenes/labels.csv",
    "sar-one": "sar-scenes/labels.csv",
    "cars": "uiuc-cars/test.csv",
    "horse": "thermal-horse/test.csv",
    "coil": "coil-20/test.csv",
    "clip": "parts/clips.png",
    "led": "parts/leds.png",
}
# YOLO26n's time for up to 640×512 pixels, in matchTemplate calls of 64×64 in 640×512.
YOLO_CALLS = 5.5


@cache
def frames_of(name):
    return [
        example.pixels for example in read_examples(DATA / FRAMES.get(name, f"{name}/test.csv"))
    ]


@cache
def detector(name, **settings):
    found = Detector(bank_for(name, OPTIONS.banks), **settings)
    found.warm_up()
    return found


def crops(labels):
    for e in read_examples(DATA / labels):
        for b in e.boxes:
            rows, cols = (
                slice(int(b.top), int(b.top + b.height)),
                slice(int(b.left), int(b.left + b.width)),
            )
            yield b, e.pixels[rows, cols].astype(np.float32)


@cache
def sar_templates(label=None):
    """The mean chip of each class in each 15° of aspect."""
    bins = {}
    for box, crop in crops("mstar/train.csv"):
        if label in (None, box.label):
            bins.setdefault(box.label, []).append((box.aspect, crop))
    return [
        np.mean([chips[i][1] for i in part], axis=0)
        for chips in bins.values()
        for part in np.array_split(np.argsort([aspect for aspect, _ in chips]), 24)
    ]


def like_filters(name):
    """One template for each of the bank's filters and channels, of its window's size in pixels."""
    (group,) = detector(name).bank.groups
    cell = group.features.cell
    return [np.kron(plane, np.ones((cell, cell), "f4")) for h in group.filters for plane in h]


def median_ms(search, frames, seconds=1.0):
    """Over whole passes through `frames`."""
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        for frame in frames:
            start = time.perf_counter()
            search(frame)
            times.append(time.perf_counter() - start)
    return 1e3 * np.median(times)


def compare(title, ours, frames, **others):
    """Three turns each. Slow searches get a sample of the frames, if those are of one size."""
    alike = len({frame.shape for frame in frames}) == 1
    turns = {name: [] for name in ("streamdet", *others)}
    for turn in range(3):
        for name, search in {"streamdet": ours, **others}.items():
            slow = alike and median_ms(search, frames[:1], 0) > 30
            turns[name].append(
                median_ms(search, (frames[turn::20] or frames) if slow else frames, 0.5)
            )
    own, *theirs = (np.median(times) for times in turns.values())
    against = (
        f"{name} {ms:.1f} ms ({ms / own:.1f}×)" for name, ms in zip(others, theirs, strict=True)
    )
    print(f"  {title}: {own:.2f} ms; {'; '.join(against)}", flush=True)


def against_peers():
    scenes, one = frames_of("sar"), sar_templates("T72")
    compare(
        "sar, 240 templates", detector("sar").detect, scenes, opencv=peers.opencv(sar_templates())
    )
    compare(
        "sar-one, 24 templates",
        detector("sar-one").detect,
        scenes,
        opencv=peers.opencv(one),
        dft=peers.opencv_dft(one, scenes[0].shape),
        skimage=peers.scikit_image(one),
    )
    clip = read_image(DATA / "parts/clip.png").astype(np.float32)
    poses = (cv2.getRotationMatrix2D((99.5, 99.5), angle, 1) for angle in range(0, 360, 5))
    turned = [cv2.warpAffine(clip, pose, (200, 200), borderValue=255) for pose in poses]
    horses = [crop for _, crop in crops("thermal-horse/train.csv")]
    jobs = {"clip": turned, "horse": horses} | {n: like_filters(n) for n in ("led", "cars", "coil")}
    for name, templates in jobs.items():
        title = f"{name}, {len(templates)} templates"
        compare(title, detector(name).detect, frames_of(name), opencv=peers.opencv(templates))
    for name in ("sar", "sar-one"):
        templates = like_filters(name)
        compare(
            f"{name} exhaustive, {len(templates)} templates",
            detector(name, exhaustive=True).detect,
            scenes,
            opencv=peers.opencv(templates),
            dft=peers.opencv_dft(templates, scenes[0].shape),
        )
    chips = [frame[:128, :128] for frame in scenes]
    compare(
        "sar on 128×128, 1 template", detector("sar").detect, chips, opencv=peers.opencv(one[:1])
    )


def mosaic(frames, rows, cols, first):
    tiles = np.resize(np.roll(np.arange(len(frames)), first), (-(-rows // 512), -(-cols // 640)))
    return np.ascontiguousarray(np.block([[frames[i] for i in row] for row in tiles])[:rows, :cols])


def sizes():
    scenes = frames_of("sar")
    for cols, rows in ((128, 128), (640, 512), (1920, 1080), (3840, 2160)):
        frames = [mosaic(scenes, rows, cols, i) for i in range(0, 50, 1 if cols < 1000 else 10)]
        one, two = (median_ms(detector("sar", threads=n).detect, frames) for n in (1, 2))
        per_pixel = one * 1e6 / rows / cols
        print(f"  {cols}×{rows}: {one:.2f} ms, {per_pixel:.1f} ns a pixel; 2 threads {two:.2f} ms")


def kinds():
    scenes, detect = frames_of("sar"), detector("sar").detect
    chips = [crop.astype(np.uint8) for _, crop in crops("mstar/test.csv")][::6]
    crowded = [
        np.block([chips[i + j : i + j + 10] for j in range(0, 80, 10)]) for i in range(0, 320, 80)
    ]
    cases = {
        "8-bit": scenes,
        "16-bit": [frame.astype(np.uint16) * 40 + 9000 for frame in scenes],
        "float32": [frame.astype(np.float32) for frame in scenes],
        "colour": [np.dstack([frame] * 3) for frame in scenes],
        "a NaN pixel": [
            np.where(np.indices(f.shape).sum(0) == 0, np.nan, f.astype("f4")) for f in scenes
        ],
        "empty clutter": [frame.pixels for frame in read_frames(DATA / "sar-clutter")],
        "80 targets": crowded,
    }
    for title, frames in cases.items():
        print(f"  {title}: {median_ms(detect, frames):.2f} ms")
    jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in scenes]
    ms = median_ms(lambda jpeg: detect(decode_image(jpeg, 2**26)), jpegs)
    print(f"  JPEG, decoding included: {ms:.2f} ms")


def times_ms(search, frames):
    """Each frame's least of three, which leaves out the machine's own hiccups."""
    return np.min([[median_ms(search, [frame], 0) for frame in frames] for _ in range(3)], axis=0)


def against_yolo():
    """Times are for each 640×512 pixels, where a frame has more."""
    scene = frames_of("sar")[0]
    call, ratios = peers.opencv([scene[:64, :64].astype(np.float32)]), []
    for name in SCENES:
        frames, detect = frames_of(name), detector(name).detect
        sizes = np.array([max(1, f.shape[0] * f.shape[1] / scene.size) for f in frames])
        before, ours = median_ms(call, [scene], 0.3), times_ms(detect, frames)
        yolo = YOLO_CALLS * (before + median_ms(call, [scene], 0.3)) / 2 * sizes
        ratios.append(np.median(yolo / ours))
        print(
            f"  {name}: {np.median(ours):.1f} ms; YOLO {np.median(yolo):.0f} ({ratios[-1]:.1f}×); "
            f"p99 {np.percentile(ours / sizes, 99) / np.median(ours / sizes):.1f}× the median",
            flush=True,
        )
        for rows, cols in ((128, 128), (2160, 3840)):
            repeats = -(-rows // frames[0].shape[0]), -(-cols // frames[0].shape[1])
            tiled = np.tile(frames[0], repeats + (1,) * (frames[0].ndim - 2))[:rows, :cols].copy()
            print(f"    {cols}×{rows}: {times_ms(detect, [tiled])[0]:.1f} ms")
    print(f"  median: {np.median(ratios):.1f}×")


def worst_cases():
    """Grids of dots of a vehicle's size are the most target-like texture found."""
    detect = detector("sar").detect
    usual = times_ms(detect, frames_of("sar"))
    print(f"  sar: p99 {np.percentile(usual, 99) / np.median(usual):.1f}× the median")
    for pitch in (24, 32, 40, 48, 64):
        dots = np.full((512, 640), 20, np.uint8)
        for y, x in np.ndindex(512 // pitch, 640 // pitch):
            cv2.circle(dots, (x * pitch + pitch // 2, y * pitch + pitch // 2), pitch // 5, 255, -1)
        ms = times_ms(detect, [dots])[0]
        print(f"  dots {pitch} px apart: {ms:.1f} ms ({ms / np.median(usual):.1f}× the median)")


def screening():
    for name in FRAMES:
        kept, total = agreement(detector(name), detector(name, exhaustive=True), frames_of(name))
        print(f"  {name}: {kept} of {total} exhaustive detections kept", flush=True)


def commands():
    def run(*words):
        command = [sys.executable, "-m", "streamdet", *map(str, words)]
        return lambda _: subprocess.run(command, check=True, capture_output=True)

    detector("sar")
    bank, scenes = OPTIONS.banks / "sar.npz", DATA / "sar-scenes"
    print(f"  --help: {median_ms(run('--help'), [None] * 9):.0f} ms")
    for count, inputs in ((1, [scenes / "000.png"]), (1000, [scenes] * 20)):
        ms = median_ms(run("detect", bank, *inputs), [None] * 3)
        print(f"  detect, {count} PNG files: {ms:.0f} ms")


JOBS = {
    "yolo": against_yolo,
    "peers": against_peers,
    "worst": worst_cases,
    "sizes": sizes,
    "kinds": kinds,
    "screening": screening,
    "commands": commands,
}

if __name__ == "__main__":
    OPTIONS = arguments(__doc__, JOBS)
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for job in OPTIONS.names:
            print(job, flush=True)
            JOBS[job]()
