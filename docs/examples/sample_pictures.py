"""Write simulated pictures for the guide into the current folder: train/, test/ and clip/."""

import sys
from pathlib import Path

import cv2

from streamdet.simulator import Actor, Simulator

TRAFFIC = [
    Actor("truck", lambda t: (59.5 + 5 * t, 179.5)),
    Actor("tank", lambda t: (579.5 - 5 * t, 329.5)),
]
PICTURES = 12

if taken := [name for name in ("train", "test", "clip") if Path(name).exists()]:
    sys.exit(f"{taken[0]}/ is already there; run this in a folder without it")

for folder, seed in (("train", 0), ("test", 100)):
    Path(folder).mkdir()
    rows = ["image,label,left,top,width,height"]
    for i in range(PICTURES):
        camera = Simulator(seed + i, TRAFFIC)  # each seed has other clutter
        cv2.imwrite(f"{folder}/{i}.png", camera.frame(8 * i))
        for box in camera.truth(8 * i):
            rows.append(f"{i}.png,{box.label},{box.left:g},{box.top:g},{box.width},{box.height}")
    cv2.imwrite(f"{folder}/empty.png", Simulator(seed + PICTURES, []).frame(0))
    Path(folder, "labels.csv").write_text("\n".join([*rows, "empty.png,,,,,\n"]))

Path("clip").mkdir()
camera = Simulator(200, TRAFFIC)
for i in range(100):
    cv2.imwrite(f"clip/{i}.png", camera.frame(i))
print("Wrote train/, test/ and clip/")
