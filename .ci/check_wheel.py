"""Install a wheel as a new user would: outside the checkout, without constraints. Then use it.

    python .ci/check_wheel.py [PYTHON]     # the interpreter to install for (default: python3.15)

The pins of constraints.txt hide what breaks with the latest release of a library. This finds it.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ["LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "settings.ini", "setup.py"]


def run_command(directory: Path, *command: str | Path) -> None:
    print("$", shlex.join(map(str, command)), flush=True)
    ignored = {"PIP_CONSTRAINT", "PYTHONPATH"}
    environment = {name: value for name, value in os.environ.items() if name not in ignored}
    subprocess.run(command, cwd=directory, env=environment, check=True)


def check_wheel(python: str, directory: Path) -> None:
    source = directory / "source"  # a copy, so that no earlier build/ reaches the wheel
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "textlinks_nb", source / "textlinks_nb", ignore=ignore)
    for name in SOURCES:
        shutil.copy(ROOT / name, source)
    shutil.copy(ROOT / ".ci" / "smoke_test.py", directory)
    run_command(directory, python, "-m", "venv", "environment")
    scripts = directory / "environment" / ("Scripts" if os.name == "nt" else "bin")
    pip = [scripts / "python", "-m", "pip", "--quiet"]
    run_command(directory, *pip, "wheel", "--no-deps", source)
    (wheel,) = directory.glob("*.whl")
    run_command(directory, *pip, "install", wheel)
    run_command(directory, scripts / "textlinks", "demo")
    run_command(directory, scripts / "python", "smoke_test.py", ROOT / "nbs" / "models")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_wheel(sys.argv[1] if sys.argv[1:] else "python3.15", Path(temporary_directory))
