"""The rules of CONTRIBUTING.md that ruff has no check for: names, assignments and warnings."""

import ast
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAX_CELL_LINE_COUNT = 90
EVERYDAY_WORDS = {
    "doubt": "uncertainty",
    "folder": "directory",
    "gap": "missing value, or difference",
    "heard": "source",
    "least": "min",
    "most": "max",
    "place": "index",
    "said": "message",
    "say": "print",
    "telling": "discriminative",
    "twin": "duplicate",
    "wanted": "expected or requested",
}
# Public names, names that a library or a protocol prescribes, and mathematical operations.
EXEMPT_NAMES = """
    audit backward brief count decide evaluate explain export fit forward learner load main novelty
    planted predict public reasons record refit reproduce save score setting teamwork to topics
    update weigh without indicator
    apply close decode encode flush get isatty items keys map matmat read readable readinto
    rmatmat seek seekable tell transform values write message aggregate
    least_squares most_common
    attention dot exp full log maximum prefetch sigmoid softmax sqrt store zeros
"""


def _check_name(name: str) -> Iterator[str]:
    if name in EXEMPT_NAMES.split():
        return
    for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name):
        if term := EVERYDAY_WORDS.get(word.lower().removesuffix("s")):
            yield f"{name}: write {term}, not {word}"


def _check_function(node: ast.FunctionDef | ast.AsyncFunctionDef, is_method: bool) -> Iterator[str]:
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    if re.search(r"property|\.setter|override", decorators) or node.name.startswith("__"):
        return
    words = node.name.strip("_").split("_")
    is_exempt = node.name in EXEMPT_NAMES.split() and (is_method or node.col_offset == 0)
    if len(words) < 2 and not is_exempt:
        yield f"{node.name}: name a function with a verb and a noun"
    elif words[-1] in ("of", "in") or words[0] in ("as", "with"):
        yield f"{node.name}: start a function's name with a verb, and end it with a noun"


def _check_node(node: ast.AST, parent: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            yield from _check_function(node, isinstance(parent, ast.ClassDef))
            yield from _check_name(node.name)
        case ast.ClassDef(name=name) | ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
            yield from _check_name(name)
        case ast.Assign(targets=[ast.Tuple()], value=ast.Tuple()):
            yield "write one assignment a statement"
        case ast.Call(func=ast.Attribute(value=ast.Name(id="warnings"), attr="warn")):
            if len(node.args) < 2 and all(each.arg != "category" for each in node.keywords):
                yield "warn with a category from textlinks_nb.errors"


def find_violations(source: str) -> list[tuple[int, str]]:
    """The line number and description of each violation. `# style: REASON` exempts a line."""
    lines = source.split("\n")
    return sorted(
        (node.lineno, message)
        for parent in ast.walk(ast.parse(source))
        for node in ast.iter_child_nodes(parent)
        for message in _check_node(node, parent)
        if "# style: " not in lines[node.lineno - 1]
    )


def check_notebook(path: Path) -> Iterator[str]:
    for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1):
        source = "".join(cell["source"])
        if cell["cell_type"] != "code":
            continue
        for line_number, message in find_violations(source):
            yield f"cell {number}:{line_number}: {message}"
        is_estimator = "\nclass TextLinksClassifier(" in source  # one class, by design
        is_long = source.count("\n") > MAX_CELL_LINE_COUNT
        if source.startswith("#| export") and is_long and not is_estimator:
            yield f"cell {number}: an exported cell may have {MAX_CELL_LINE_COUNT} lines"


def main() -> None:
    errors = []
    for path in sorted(ROOT.glob("nbs/**/*.ipynb")):
        if ".ipynb_checkpoints" not in path.parts:
            errors += [f"{path.relative_to(ROOT)}:{error}" for error in check_notebook(path)]
    for path in sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob(".ci/*.py")]):
        for line_number, message in find_violations(path.read_text("utf-8")):
            errors.append(f"{path.relative_to(ROOT)}:{line_number}: {message}")
    sys.exit("\n".join(errors) or 0)


if __name__ == "__main__":
    main()
