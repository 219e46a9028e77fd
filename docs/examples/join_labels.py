"""Print one CSV label file made of several, in any format: python join_labels.py LABELS... > ALL"""

import csv
import sys
from pathlib import Path

from streamdet.labels import read_examples

COLUMNS = ["label", "left", "top", "width", "height", "angle", "aspect"]

out = csv.writer(sys.stdout, lineterminator="\n")
out.writerow(["image", *COLUMNS, "ignore"])
for labels in sys.argv[1:]:
    for example in read_examples(labels):
        image = Path(example.name).absolute()
        if not image.is_file():
            sys.exit(f"{example.name}: this joins the labels of single pictures, not of videos")
        boxes = [(box, 0) for box in example.boxes] + [(box, 1) for box in example.ignored]
        rows = [[image, *(getattr(box, name) for name in COLUMNS), ignore] for box, ignore in boxes]
        out.writerows(rows or [[image]])
