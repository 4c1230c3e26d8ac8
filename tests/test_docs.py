"""The snippets and examples run."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from sksg.solvers import registry
from tests.samples import real

ROOT = Path(__file__).parents[1]
SNIPPETS = {
    f"{page.name}-{k}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for k, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(name, monkeypatch):
    monkeypatch.setattr(registry, "BY_NAME", dict(registry.BY_NAME))
    exec(SNIPPETS[name], {"__name__": __name__})


@pytest.fixture
def example(capsys, monkeypatch, tmp_path):
    """Return a function that runs an example and returns what it prints."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(label, text):
    return [float(number) for number in re.findall(rf"(?:{label}) ([\d.]+)", text)]


def test_quickstart(example):
    r2, accuracy, streamed = numbers("R2|accuracy", example("quickstart"))
    assert r2 == 0.516 and accuracy > 0.93 and streamed > 0.88


def test_drift(example):
    never, slowly, quickly = numbers("error", example("drift"))
    assert never > slowly + 0.02 > quickly + 0.02


def test_text_stream(example):
    assert numbers("accuracy", example("text_stream"))[-1] > 0.85


def test_tuning(example):
    *tuned, untuned = numbers("loss", example("tuning"))
    assert len(tuned) == 8 and untuned < 1.25 * min(tuned)


def test_network_solvers(example):
    accuracies = [float(line.split()[-1]) for line in example("network_solvers").splitlines()[1:]]
    assert len(accuracies) == 13 and np.median(accuracies) > 0.95


def table(text, n_numbers):
    """Return the numbers at the end of each line below the header, by the line's label."""
    lines = (line.rsplit(maxsplit=n_numbers) for line in text.splitlines()[1:])
    return {label: [float(number) for number in rest] for label, *rest in lines}


def test_noise_reduction(example, tmp_path):
    real("a9a")
    rows = table(example("noise_reduction"), 3)
    gap = {name: row[1] for name, row in rows.items()}
    assert all(40 <= passes <= 55 for passes, _, _ in rows.values())
    assert gap["SGD"] > 1e-3 and max(gap["mini-batch of 64"], gap["dynamic sampling"]) < gap["SGD"] / 3
    assert max(gap["SVRG"], gap["SAGA"], gap["SARAH"]) < gap["mini-batch of 64"] / 50
    assert (tmp_path / "noise_reduction.png").exists()


def test_step_sizes(example, tmp_path):
    real("bodyfat")
    rows = table(example("step_sizes"), 3)
    early, late = ({name: row[k] for name, row in rows.items()} for k in (0, 1))
    # A small step is slow, a large one stays noisy, and one that falls has the best of both.
    assert early["fixed 0.0001"] > 2 * early["fixed 0.001"] > 4 * early["fixed 0.01"]
    assert late["fixed 0.01"] > late["fixed 0.001"] > 5 * late["exponential from 0.01"]
    assert min(late, key=late.get) == "untuned SGD"
    assert len(rows) == 8 and all(0.69 < r2 < 0.75 for _, _, r2 in rows.values())
    assert (tmp_path / "step_sizes.png").exists()


def test_trust_regions(example):
    real("htru2")
    logistic, sirtr = example("trust_regions", "1", "htru2").splitlines()[-1].split()[1:3]
    assert float(sirtr) < float(logistic) + 1


def test_csv_checkpoint(example):
    printed = example("csv_checkpoint")
    assert numbers("R2", printed)[0] > 0.48 and printed.endswith("True\n")
