"""Which notebook imports which module, read from the notebooks' source without running it.

Imports inside functions and inside scripts in strings count too, so the answer errs towards more.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "textlinks_nb"
_FROM_IMPORT = re.compile(rf"from {PACKAGE}([\w.]*) import (\([^)]*\)|.*)")
_BENCHMARK_IMPORT = re.compile(r"from (benchmarks[\w.]*) import (\([^)]*\)|.*)")
_DOTTED_NAME = re.compile(rf"{PACKAGE}(\.[\w.]+)|\"([a-z_]+\.[a-z_.]+):[A-Z]")  # or "a.b:Class"
_COMMAND = re.compile(rf"""-m["', ]+{PACKAGE}["' ](?!, "install-gensim)""")


@dataclass(frozen=True)
class Notebook:
    """Modules are named as in `default_exp`, without the package."""

    path: Path
    module: str | None
    code: str
    exported_code: str


def read_notebook(path: Path) -> Notebook:
    cells = json.loads(path.read_bytes())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    code = "\n".join(sources)
    exported_code = "\n".join(source for source in sources if source.startswith("#| export"))
    directive = re.search(r"(?m)^#\| default_exp (\S+)", code)
    return Notebook(path, directive and directive[1], code, exported_code)


@cache
def read_notebooks() -> list[Notebook]:
    paths = sorted((ROOT / "nbs").rglob("*.ipynb"))
    return [read_notebook(path) for path in paths if ".ipynb_checkpoints" not in path.parts]


@cache
def read_modules() -> dict[str, str]:
    """Each module's source. A package's is that of its `__init__.py`."""
    sources = {each.module: each.exported_code for each in read_notebooks() if each.module}
    for path in (ROOT / "benchmarks").glob("*.py"):
        sources[f"benchmarks.{path.stem}"] = path.read_text("utf-8")
    for path in (ROOT / PACKAGE).glob("*/**/__init__.py"):
        name = ".".join(path.parent.relative_to(ROOT / PACKAGE).parts)
        sources[name] = path.read_text("utf-8")
    return sources


@cache
def find_imports(code: str) -> set[str]:
    """The modules that `code` names, and the packages that hold them."""
    names = {first or second for first, second in _DOTTED_NAME.findall(code)}
    for parent, members in _FROM_IMPORT.findall(code):
        names |= {f"{parent}.{member}" for member in re.findall(r"\w+", members)}
    for parent, members in _BENCHMARK_IMPORT.findall(code):
        names |= {f"{parent}.{member}" for member in re.findall(r"\w+", members)}
    if ".TextLinksClassifier" in names:
        names.add("classifier")
    if _COMMAND.search(code):
        names.add("cli")
    prefixes = set()
    for name in names:
        parts = name.strip(".").split(".")
        prefixes |= {".".join(parts[: count + 1]) for count in range(len(parts))}
    return prefixes & read_modules().keys()


def find_dependencies(modules: Iterable[str]) -> set[str]:
    """`modules`, and all that they import, directly or not."""
    found = set()
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in found:
            found.add(module)
            pending += find_imports(read_modules()[module])
    return found


def get_export_path(module: str) -> Path:
    root = ROOT if module.startswith("benchmarks.") else ROOT / PACKAGE
    path = root.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def find_affected_notebooks(changed_paths: set[Path]) -> list[Path]:
    """The notebooks that changed, that import a changed module, or that name a changed file."""
    notebooks = read_notebooks()
    shared = ["constraints.txt", "pyproject.toml", "settings.ini", ".ci/notebooks.py"]
    shared += [f"{PACKAGE}/__init__.py", f"{PACKAGE}/__main__.py"]
    deleted = [path for path in changed_paths if path.suffix == ".py" and not path.exists()]
    static_files = [path for path in changed_paths if path.parent.name == "static"]
    if deleted or static_files or changed_paths & {ROOT / name for name in shared}:
        return [notebook.path for notebook in notebooks]
    modules = {module for module in read_modules() if get_export_path(module) in changed_paths}
    file_names = set()
    for path in changed_paths:
        if path.suffix == ".ipynb":
            file_names.add("*.ipynb")  # for the page that lists every notebook
        elif path.is_relative_to(ROOT / "nbs" / "models"):
            file_names.add("models/")
        elif path.is_relative_to(ROOT / "nbs"):
            file_names |= {f'{path.stem}"', path.name}
    return [
        notebook.path
        for notebook in notebooks
        if notebook.path in changed_paths
        or any(name in notebook.code for name in file_names)
        or modules & find_dependencies(find_imports(notebook.code))
    ]
