"""The crate's top-level modules use each other in one direction only."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
MODULES = {path.stem for path in SOURCE.iterdir()} - {"lib"}


def code_of(path):
    """A file without its comments and its unit tests, which may use the whole crate."""
    text = "" if path.name == "tests.rs" else path.read_text()
    return re.sub(r"//.*", "", re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", text)[0])


def files_of(module):
    return [*SOURCE.glob(f"{module}.rs"), *SOURCE.glob(f"{module}/**/*.rs")]


def homes():
    """The module behind each name that can follow ``crate::``."""
    found = {module: module for module in MODULES}
    for module, path in re.findall(r"use (\w+)::([^;]+);", code_of(SOURCE / "lib.rs")):
        if path.endswith("*"):
            exporter = SOURCE / module / path.removesuffix("*").replace("::", "/") / "mod.rs"
            path = " ".join(re.findall(r"pub use ([^;]+);", code_of(exporter)))
        found |= {name: module for name in re.findall(r"\w+", path) if name not in MODULES}
    return found


def uses():
    """For each module, the others that it names."""
    home, graph = homes(), {}
    for module in MODULES:
        code = "".join(map(code_of, files_of(module)))
        paths = ",".join(re.findall(r"\bcrate::(\{[^;]*\}|\w+)", code))
        graph[module] = {home[name] for name in re.findall(r"(?<![:\w])\w+", paths)} - {module}
    return graph


def test_no_modules_form_a_cycle():
    graph = uses()
    assert {"optics", "extract", "data"} <= graph["query"]
    assert set(TopologicalSorter(graph).static_order()) == MODULES


def test_the_architecture_page_lists_each_module_after_those_that_it_uses():
    layout = (ROOT / "docs" / "architecture.md").read_text().split("## Layout")[1].split("\n## ")[0]
    listed = re.findall(r"(?m)^\| `(\w+)(?:/|\.rs)` \|", layout)
    assert sorted(listed) == sorted(MODULES)
    for module, used in uses().items():
        assert used <= set(listed[: listed.index(module)]), module
