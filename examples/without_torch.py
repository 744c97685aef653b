"""An exported forecaster and an exported classifier, on a machine that has no torch.

usage: python examples/without_torch.py FOLDER --train    where Recurra is installed in full
       python examples/without_torch.py FOLDER            anywhere that docs/export.md's short list is installed
"""

import itertools
import sys
from pathlib import Path

import recurra

folder = Path(sys.argv[1])

if "--train" in sys.argv:
    folder.mkdir(parents=True, exist_ok=True)
    forecaster = recurra.Forecaster(target="co2", horizon=4).fit(Path(__file__).with_name("co2.csv"))
    forecaster.export_onnx(folder / "co2.onnx")

    moods = {"praise": ["lovely", "superb", "a delight", "worth it"], "complaint": ["awful", "cold", "late", "a waste"]}
    things, hedges = ["soup", "room", "film", "service", "trip"], ["", "really ", "frankly ", "once again "]
    reviews = {
        f"The {thing} was {hedge}{word}.": mood
        for mood, words in moods.items()
        for thing, hedge, word in itertools.product(things, hedges, words)
    }
    recurra.TextClassifier().fit(list(reviews), list(reviews.values())).export_onnx(folder / "reviews.onnx")
else:
    print(recurra.OnnxModel(folder / "co2.onnx").predict())

    classifier = recurra.OnnxModel(folder / "reviews.onnx")
    texts = ["The pudding was superb.", "The train was really late."]
    for text, label, chances in zip(texts, classifier.predict(texts), classifier.predict_proba(texts), strict=True):
        print(f"{text} {label} ({chances.max():.0%})")
    print("torch was imported:", "torch" in sys.modules)
