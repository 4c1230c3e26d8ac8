"""Classify text that is never all in memory: a file is read in chunks of lines, hashed, and learnt from.

python -m examples.text_stream [file]

Each line of the file is a label, a tab and the text. Without a file, a made-up one is written.
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from sksg import SGClassifier


def made_up(path):
    """Each of three topics draws a tenth of its words from a vocabulary of its own."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for topic in rng.choice(["cars", "space", "sport"], 10_000):
            words = (f"{topic if rng.random() < 0.1 else 'word'}{rank}" for rank in rng.zipf(1.3, 30))
            print(topic, " ".join(words), sep="\t", file=file)
    return path


def chunks(path, size=1000):
    with path.open(encoding="utf-8-sig") as file:
        while lines := list(islice(file, size)):
            yield zip(*(line.split("\t", 1) for line in lines), strict=True)


def main(path):
    vectorizer, model, classes, rows = HashingVectorizer(n_features=2**22), SGClassifier(), set(), 0
    for labels, texts in chunks(path):
        X = vectorizer.transform(texts)
        if rows:
            print(f"after {rows:6,} rows: accuracy {model.score(X, labels):.3f} on the next chunk")
        # A larger set of classes grows the model, so they need not be known in advance.
        classes, rows = classes | set(labels), rows + len(labels)
        model.partial_fit(X, labels, classes=sorted(classes))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]) if sys.argv[1:] else made_up(Path(folder, "posts.tsv")))
