"""Time a fit against the simplest alternatives, from texts to a label for every document.

    python -m benchmarks.simplest COLLECTIONS -o nbs/results/simplest.csv

Run it on an idle Linux machine. fastText needs `pip install fasttext-wheel`.

textlinks     the default fit, with any links, and with its probabilities, estimate and novelty
svm           TfidfVectorizer(sublinear_tf=True, min_df=2) and LinearSVC(), with no search for C
svm_defaults  the same, with no arguments
calibrated    `svm` in CalibratedClassifierCV, with five folds on all cores; it is skipped if a
              class has fewer than five labels
fasttext      25 epochs, with word bigrams, on all cores

Each method runs five times, or until it has taken ten seconds, and its median time counts. The
methods alternate, so that a slow period of the machine affects all of them. Only the imports,
compiled kernels and pretrained vectors are reused between fits, and a small fit loads those first.

The case "200 rows" times whole commands against a scikit-learn script that reads the same file and
writes its labels. The first of six runs is not counted. Memory is the peak resident set size.
"""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

import textlinks_nb
from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.classifier import TextLinksClassifier
from textlinks_nb.core.numeric import IndexArray
from textlinks_nb.experiments.data.collections import Collection, load_collection, split_rows

CASES = [
    "agnews:most",
    "r52:public",
    "ohsumed_full:public",
    "tagmynews:most",
    "clinc:public",
    "wordnet:most",
]
CALIBRATION_FOLD_COUNT = 5
MAX_RUN_COUNT = 5
MAX_METHOD_SECONDS = 10
SKLEARN_PROGRAM = """
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

docs = pd.read_csv("docs.csv")
x = TfidfVectorizer().fit_transform(docs["text"])
is_labelled = docs["label"].notna().to_numpy()
docs["prediction"] = LinearSVC().fit(x[is_labelled], docs["label"][is_labelled]).predict(x)
docs.to_csv("out.csv")
"""
TEXTLINKS_PROGRAM = """
import sys, textlinks_nb.cli
sys.argv[1:] = {!r}.split()
assert not textlinks_nb.cli.main()
"""
PRINT_PEAK_KIBIBYTES = "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"


def predict_with_textlinks(collection: Collection, known_rows: IndexArray) -> IndexArray:
    y = collection.labels(known_rows)
    return np.asarray(
        TextLinksClassifier().fit(collection.documents, y, collection.links).transduction_
    )


def predict_with_svm(
    collection: Collection,
    known_rows: IndexArray,
    is_calibrated: bool = False,
    **tfidf_options: object,
) -> IndexArray:
    features = TfidfVectorizer(**tfidf_options).fit_transform(collection.documents)
    model = LinearSVC()
    if is_calibrated:
        model = CalibratedClassifierCV(model, cv=CALIBRATION_FOLD_COUNT, n_jobs=-1)
    model.fit(features[known_rows], collection.classes[known_rows])
    return np.asarray(model.predict(features))


def predict_with_fasttext(collection: Collection, known_rows: IndexArray) -> IndexArray:
    from fasttext import train_supervised
    from joblib import cpu_count

    texts = [" ".join(text.lower().split()) for text in collection.documents]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "train.txt")
        lines = (f"__label__{collection.classes[row]} {texts[row]}\n" for row in known_rows)
        path.write_text("".join(lines), "utf-8")
        model = train_supervised(
            str(path), epoch=25, lr=0.5, wordNgrams=2, thread=cpu_count(), verbose=0
        )
    return np.array(
        [int(labels[0].removeprefix("__label__")) for labels in model.predict(texts)[0]]
    )


METHODS: dict[str, Callable[[Collection, IndexArray], IndexArray]] = {
    "textlinks": predict_with_textlinks,
    "svm": partial(predict_with_svm, sublinear_tf=True, min_df=2),
    "svm_defaults": predict_with_svm,
    "calibrated": partial(predict_with_svm, is_calibrated=True, sublinear_tf=True, min_df=2),
    "fasttext": predict_with_fasttext,
}


def measure_fits(collection: Collection, protocol: str, methods: list[str]) -> Iterator[Row]:
    """The median seconds and the test accuracy of each of `methods`."""
    split = split_rows(collection, protocol, seed=0)
    if np.bincount(collection.classes[split.known_rows]).min() < CALIBRATION_FOLD_COUNT:
        methods = [name for name in methods if name != "calibrated"]
    samples: dict[str, list[float]] = {name: [] for name in methods}
    accuracies = {}
    for name in methods * MAX_RUN_COUNT:
        if sum(samples[name]) < MAX_METHOD_SECONDS:
            time.sleep(0.2)  # until the previous method's threads stop spinning
            timing = time_calls(partial(METHODS[name], collection, split.known_rows))
            samples[name].append(timing.seconds)
            accuracies[name] = collection.compute_accuracy(timing.result, split.test_rows)
    for name in methods:
        seconds = statistics.median(samples[name])
        yield {"method": name, "seconds": seconds, "accuracy": accuracies[name]}


def _run_program(program: str, directory: str) -> float:
    """Run `program` in a new interpreter, and return its peak resident megabytes."""
    command = [sys.executable, "-c", program + PRINT_PEAK_KIBIBYTES]
    output = subprocess.run(command, cwd=directory, check=True, capture_output=True).stdout
    return int(output.split()[-1]) * 1024 / 1e6


def measure_commands(collection: Collection, run_count: int = 6) -> list[Row]:
    """The median seconds and memory of each program on 200 rows, of which half are labelled."""
    rows = np.random.default_rng(0).permutation(len(collection.classes))[:200]
    labels = [f"class {code}" for code in collection.classes[rows[:100]]] + [""] * 100
    table = pd.DataFrame({"text": [collection.documents[row] for row in rows], "label": labels})
    programs = {
        "script": SKLEARN_PROGRAM,
        "classify": TEXTLINKS_PROGRAM.format("classify docs.csv -o out.csv"),
        "predict": TEXTLINKS_PROGRAM.format("predict model docs.csv -o out.csv"),
    }
    compileall.compile_dir(Path(textlinks_nb.__file__).parent, quiet=1)  # as pip does
    runs = []
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(Path(directory, "docs.csv"), index=False)
        _run_program(
            TEXTLINKS_PROGRAM.format("classify docs.csv -o out.csv --save model"), directory
        )
        for name, program in [*programs.items()] * run_count:
            timing = time_calls(partial(_run_program, program, directory))
            runs.append({"method": name, "seconds": timing.seconds, "MB": timing.result})
    medians = pd.DataFrame(runs[len(programs) :]).groupby("method", sort=False).median()
    return list(medians.reset_index().to_dict("records"))


def measure_cases(directory: Path, cases: list[str], methods: list[str]) -> Iterator[Row]:
    """The rows of the commands on the first case, then those of the fits on every case."""
    first = load_collection(directory / cases[0].partition(":")[0])
    yield from ({"case": "200 rows", **row} for row in measure_commands(first))
    warm_up = Collection(first.documents[:600], first.classes[:600], np.c_[:599, 1:600])
    for name in methods:
        METHODS[name](warm_up, np.arange(500))
    for case in cases:
        name, protocol = case.split(":")
        rows = measure_fits(load_collection(directory / name), protocol, methods)
        yield from ({"case": case, **row} for row in rows)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("directory", type=Path, metavar="COLLECTIONS")
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="COLLECTION:PROTOCOL")
    parser.add_argument("--without", nargs="+", choices=METHODS, default=[])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = [name for name in METHODS if name not in arguments.without]
    rows = measure_cases(arguments.directory, arguments.cases, methods)
    write_rows(rows, arguments.output, decimals=3)


if __name__ == "__main__":
    main()
