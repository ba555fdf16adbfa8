"""Tells what files hold, with a bundle of Google's Magika: python examples/identify.py BUNDLE FILE..."""

import json
import sys
from pathlib import Path

import wasmc
from benchmarks.zoo import feeds, files

folder, *names = sys.argv[1:]
labels = json.loads(files.magika("config.min.json").read_text())["target_labels_space"]

bundle = wasmc.load(folder)
scores = bundle.run(feeds.magika_feed([Path(name).read_bytes() for name in names]))["target_label"]

for name, row in zip(names, scores, strict=True):
    print(f"{name}: {labels[row.argmax()]} ({row.max():.0%})")
