"""The scripts in examples/ run, and find what they set out to find."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("places", ["4 regions", "48.4, 10.9: 200 places", "3 clusters at 50 km"]),
        ("vectors", ["12 topics, and 0 texts in none", "1034 like", "992 like", "974 like"]),
        ("trees", ["12,000 of 13,800 points are ground", "5 of the other 6 clusters"]),
        ("outliers", [f"{method}: rows [1000 1001]" for method in ["optics_of", "lof", "glosh"]]),
    ],
)
def test_example(name, findings, capsys, monkeypatch, tmp_path):
    figure = tmp_path / "figure.png"
    monkeypatch.setattr(sys, "argv", [name, "--figure", str(figure)])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert all(finding in output for finding in findings), output
    assert figure.exists() or name == "outliers"
