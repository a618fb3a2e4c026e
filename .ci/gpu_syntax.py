"""Fail unless `ops`, `nn`, the GPU benchmark and all that they import are valid Python 3.12.

GPU machines often have an older Python than the package requires, and `make test-gpu` installs
nothing. ruff finds newer syntax and forward references. mypy's stubs of the standard library know
the version in which each module and name appeared.
"""

import subprocess
import sys

from imports import PACKAGE, ROOT, find_dependencies, get_export_path, read_modules

ENTRY_POINTS = ("ops", "nn", "benchmarks.gpu", "benchmarks.kernel")


def find_newer_names(paths: list[str]) -> list[str]:
    """mypy's errors for the names in the standard library that `paths` use and 3.12 lacks."""
    command = [sys.executable, "-m", "mypy", "--config-file=", "--python-version=3.12"]
    command += ["--no-site-packages", "--follow-imports=silent", "--cache-dir=.mypy_cache/gpu"]
    result = subprocess.run([*command, *paths], cwd=ROOT, capture_output=True, text=True)
    if result.returncode > 1:
        sys.exit(result.stdout + result.stderr)
    errors = []
    for line in result.stdout.splitlines():
        if line.endswith(("[import-not-found]", "[import-untyped]")):
            if line.split('"')[1].partition(".")[0] in sys.stdlib_module_names:
                errors.append(line)
        elif line.endswith(("[attr-defined]", "[call-arg]", "[name-defined]")):
            is_third_party = "? has no attribute" in line  # a type that mypy could not resolve
            if not is_third_party:
                errors.append(line)
    return errors


def main() -> None:
    entry_modules = [module for module in read_modules() if module.startswith(ENTRY_POINTS)]
    paths = [str(get_export_path(module)) for module in sorted(find_dependencies(entry_modules))]
    paths.append(str(ROOT / PACKAGE / "__init__.py"))
    options = ["--isolated", "--quiet", "--target-version=py312", "--select=F821"]
    if subprocess.run([sys.executable, "-m", "ruff", "check", *options, *paths]).returncode:
        sys.exit(1)
    if errors := find_newer_names(paths):
        sys.exit("\n".join(errors))
    print(f"{len(paths)} modules are valid Python 3.12")


if __name__ == "__main__":
    main()
