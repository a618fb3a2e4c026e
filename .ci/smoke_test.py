"""Run by check_wheel.py in a new installation: save and load, commands, and a paper's model."""

import json
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from textlinks_nb import TextLinksClassifier
from textlinks_nb.planted import planted


def run_textlinks(arguments: str, expected_status: int = 0) -> str:
    command = [sys.executable, "-m", "textlinks_nb", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == expected_status, result.stderr
    return result.stderr


def check_output_accuracy() -> None:
    accuracy = (pd.read_csv("out.csv")["prediction"] == data.classes)[100:].mean()
    assert accuracy > 0.9, accuracy


print(sys.version, *(f"{name} {version(name)}" for name in ("numpy", "tokenizers", "torch")))
data = planted(200, signal=0.7)
classifier = TextLinksClassifier().fit(data.texts, data.labels(100), data.links)
classifier.save("python.model")
loaded = TextLinksClassifier.load("python.model")
np.testing.assert_allclose(
    loaded.predict_proba(data.texts), classifier.predict_proba(data.texts), atol=1e-6
)

# The saved models of every format must give their stored answers.
answer_paths = sorted(Path(sys.argv[1]).glob("format*/answers.json"))
assert answer_paths
for path in answer_paths:
    stored = json.loads(path.read_bytes())
    for name, expected in stored["answers"].items():
        loaded = TextLinksClassifier.load(path.with_name(f"{name}.textlinks"))
        np.testing.assert_allclose(loaded.predict_proba(**stored["question"]), expected, atol=1e-4)

documents = pd.DataFrame({"text": data.texts, "label": pd.array(data.labels(100))})
documents.to_csv("docs.csv", index=False)
run_textlinks("classify docs.csv -o out.csv --reasons --report report.html --save command.model")
check_output_accuracy()
Path("out.csv").unlink()
run_textlinks("predict command.model docs.csv -o out.csv")
check_output_accuracy()
Path("out.csv").unlink()

# Without gensim, a paper's model names a command. After that command, the model must work.
geat = "classify docs.csv --model geat-lda -o out.csv"
advice = run_textlinks(geat, expected_status=1).partition("Run: ")[2].strip()
subprocess.run(advice if sys.platform == "win32" else shlex.split(advice), check=True)
run_textlinks(geat)
check_output_accuracy()
print("The wheel works.")
