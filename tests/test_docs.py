"""The examples in the docstrings, the README and the manual run, and the reference is complete."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import optics_rs
from optics_rs import plot

ROOT = Path(__file__).parent.parent
MODULES = [
    "optics_rs",
    *(module.name for module in pkgutil.walk_packages(optics_rs.__path__, "optics_rs.")),
]
DOCSTRINGS = {
    test.name: test
    for name in MODULES
    for test in doctest.DocTestFinder().find(importlib.import_module(name))
    if test.examples
}
BLOCK = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]

PUBLIC = {name: getattr(optics_rs, name) for name in optics_rs.__all__ if name != "__version__"}
PUBLIC |= {f"plot.{name}": getattr(plot, name) for name in plot.__all__}
METHODS = {
    method.__qualname__: method
    for owner in PUBLIC.values()
    if inspect.isclass(owner)
    for name in dir(owner)
    if not name.startswith("_")
    and inspect.isfunction(method := getattr(owner, name))
    and method.__module__.startswith("optics_rs")
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files_of_the_guide():
    """In place of the reader's data, the guide gets that which its scripts generate."""
    vectors, places, trees = (
        runpy.run_path(str(ROOT / f"examples/{name}.py"))["generate"]()
        for name in ("vectors", "places", "trees")
    )
    for name, rows in {"embeddings": vectors[0], "places": places, "scan": trees}.items():
        np.save(name, rows)
    Path("texts.txt").write_text("\n".join(vectors[1]), encoding="utf-8")


def run_session(test):
    report, runner = [], doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
    return test.globs


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstring(name):
    run_session(DOCSTRINGS[name])


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    """A page's blocks share their variables. Output after ``>>>`` is checked."""
    text, variables = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    if page.name == "guide.md":
        write_files_of_the_guide()
    for block in BLOCK.finditer(text):
        code, line = block[1], text.count("\n", 0, block.start(1))
        if code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(code, variables, "block", str(page), line)
            variables = run_session(session)
        else:
            exec(compile("\n" * line + code, page, "exec"), variables)


def test_reference_lists_every_public_name():
    assert set(PUBLIC) <= set((ROOT / "docs/api.rst").read_text(encoding="utf-8").split())


# Callers get a Node or an Explorer, and never make one.
@pytest.mark.parametrize("name", sorted({*PUBLIC, *METHODS} - {"Node", "plot.Explorer"}))
def test_docstring_stands_alone(name):
    item = (PUBLIC | METHODS)[name]
    text = inspect.getdoc(item)
    heads = re.findall(r"^([\w, ]+) : ", text.partition("\nAttributes\n")[0], re.MULTILINE)
    described = set(", ".join(heads).split(", "))
    assert set(inspect.signature(item).parameters) - {"self"} <= described
    assert ">>> " in text
    assert not re.search(r"\b[Aa]s for `", text)
