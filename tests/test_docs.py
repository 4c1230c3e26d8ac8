"""The snippets and examples run."""

import re
import runpy
from pathlib import Path

import pytest

from sksg.solvers import registry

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


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    r2, accuracy, streamed = map(float, re.findall(r"(?:R2|accuracy) ([\d.]+)", capsys.readouterr().out))
    assert r2 == 0.518 and accuracy > 0.93 and streamed > 0.88
