"""Learn from a CSV file in chunks, with a checkpoint, so that a job that stops can resume exactly.

python -m examples.csv_checkpoint
"""

import tempfile
from itertools import islice
from pathlib import Path

import joblib
import pandas as pd
from sklearn.datasets import load_diabetes

from sksg import SGRegressor


def train(csv, checkpoint, n_chunks=None):
    model, done = joblib.load(checkpoint) if checkpoint.exists() else (SGRegressor(random_state=0), 0)
    with pd.read_csv(csv, chunksize=50, skiprows=lambda line: 0 < line <= done) as reader:
        for chunk in islice(reader, n_chunks):
            model.partial_fit(chunk.drop(columns="target"), chunk["target"])
            # Renaming is atomic, so a crash while saving leaves the last checkpoint whole.
            joblib.dump((model, done := done + len(chunk)), draft := checkpoint.with_suffix(".new"))
            draft.replace(checkpoint)
    return model


with tempfile.TemporaryDirectory() as name:
    folder, table = Path(name), load_diabetes(as_frame=True, scaled=False).frame
    table.to_csv(folder / "data.csv", index=False)
    unbroken = train(folder / "data.csv", folder / "first.joblib")
    train(folder / "data.csv", folder / "second.joblib", n_chunks=4)
    resumed = train(folder / "data.csv", folder / "second.joblib")

print(f"R2 {resumed.score(table.drop(columns='target'), table['target']):.3f} after one pass")
print(f"Resumed and unbroken runs agree exactly: {(resumed.coef_ == unbroken.coef_).all()}")
