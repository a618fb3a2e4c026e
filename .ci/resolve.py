"""Check, without installing, that pip could install us from wheels on each system and Python.

Users' requirements are resolved as they stand, and developers' under constraints.txt. uv reads
each wheel's own requirements, so a local CPU build of torch hides no conflict of the public one.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from configparser import ConfigParser
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SYSTEMS = "x86_64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"
PYTHONS = "3.14", "3.15"
EXTRAS = {  # not `sparse`, which is built from source
    "user": ["encoders", "notebook", "teachers", "experiments"],
    "developer": ["dev", "browser"],
}


def can_resolve(system: str, python: str, audience: str) -> bool:
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    keys = ["requirements", *(f"{extra}_requirements" for extra in EXTRAS[audience])]
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--only-binary=:all:"]
    command += ["--python-platform", system, "--python-version", python]
    command += ["--constraint", "constraints.txt"] if audience == "developer" else []
    result = subprocess.run(
        command,
        input="\n".join(line for key in keys for line in settings["DEFAULT"][key].split()),
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},  # the oldest that torch supports
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    verdict = "FAIL" if result.returncode else "ok  "
    print(f"{verdict} {system}, Python {python}, {audience}\n{result.stderr}", end="", flush=True)
    return not result.returncode


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: can_resolve(*case), product(SYSTEMS, PYTHONS, EXTRAS)))
    sys.exit(not all(results))
