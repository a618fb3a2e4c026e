"""Score the default model and its baselines on tags, on columns, and on many classes.

    python -m benchmarks.tasks COLLECTIONS tags:reuters:few columns:debian:most -o jobs.csv

A case is JOB:COLLECTION:PROTOCOL, and each run appends a row to the output. A collection may also
have a list column `labels` with its tags, a `type` in its links, and any further columns. For
tags, the protocol `few` is 500 random labels. The collection `planted` is 200,000 generated
documents in 5,000 classes.

job          model and inputs
tags         the default model, on the text, the untyped links and the tags
classes      the same, with one class per document
described    `classes`, with the class descriptions
columns      the default model, on the text, the typed links and every further column
tags-svm     one linear SVM per tag, on word TF-IDF and the targets of each document's links;
             C and one threshold for all tags are selected on a quarter of the labels
columns-svm  a linear SVM on word and character TF-IDF, one-hot columns, and the other endpoints
             of each link type in each direction; C is selected on a quarter of the labels
svm          a linear SVM with C = 0.5, on word and character TF-IDF
omikuji      that package with its defaults, on the same features as `svm`
napkinxc     likewise
"""

import multiprocessing
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer, OneHotEncoder, normalize
from sklearn.svm import LinearSVC

from benchmarks.measurement import Row, build_parser, read_peak_gigabytes, time_calls, write_rows
from textlinks_nb.classifier import TextLinksClassifier
from textlinks_nb.core.numeric import BoolArray, FloatArray, IndexArray
from textlinks_nb.experiments.compare import compute_calibration_error
from textlinks_nb.experiments.data.collections import (
    Collection,
    RowSplit,
    find_link_rows,
    load_collection,
    split_rows,
)
from textlinks_nb.experiments.data.tasks import (
    build_refit_task,
    generate_collection,
    predict_with_tuned_cost,
)

FEW_TAG_LABEL_COUNT = 500
MIN_CALIBRATED_PROBABILITY = 0.05  # nearly all pairs of a document and a tag are below it
TAG_SVM_COSTS = (0.3, 1)
TAG_SVM_THRESHOLDS = np.linspace(-0.8, 0, 9)
LINK_FEATURE_WEIGHT = 0.5

type Scores = dict[str, float]


@dataclass(frozen=True)
class Case:
    """One seed's split of the collection in `directory`."""

    directory: Path
    collection: Collection
    split: RowSplit
    seed: int

    def read_table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(self.directory / f"{name}.parquet")

    def read_columns(self) -> pd.DataFrame:
        reserved_names = ["id", "text", "label", "labels", "split"]
        return self.read_table("docs").drop(columns=reserved_names, errors="ignore")


def load_case(directory: Path, protocol: str, seed: int, has_tags: bool) -> Case:
    """Load and split a collection. With `has_tags`, only the tagged documents are split."""
    if directory.name == "planted":
        collection = generate_collection(200_000, 5000, length=12, signal=0.2, words=20, zipf=True)
        collection = replace(collection, links=None)
    else:
        collection = load_collection(directory)
    if has_tags:
        tags = pd.read_parquet(directory / "docs.parquet")["labels"]
        collection = replace(collection, classes=np.where(tags.isna(), -1, 0))
    if has_tags and protocol == "few":
        split = split_rows(collection, "most", seed)
        rows = np.r_[split.known_rows, split.test_rows]
        split = RowSplit(rows[:FEW_TAG_LABEL_COUNT], rows[FEW_TAG_LABEL_COUNT:])
    else:
        split = split_rows(collection, protocol, seed)
    return Case(directory, collection, split, seed)


def _get_estimate_scores(classifier: TextLinksClassifier) -> Scores:
    if (estimate := classifier.estimate_) is None:
        return {}
    fractions = {"estimate": estimate.accuracy, "low": estimate.low, "high": estimate.high}
    return {name: 100 * value for name, value in fractions.items()}


def _compute_f1_scores(expected: BoolArray, predicted: BoolArray) -> Scores:
    return {
        f"{average}_f1": 100 * f1_score(expected, predicted, average=average, zero_division=0)
        for average in ("micro", "macro")
    }


def score_tags(case: Case) -> Scores:
    """Micro-F1 and macro-F1 over all of the collection's tags, the estimate and the calibration."""
    tags = case.read_table("docs")["labels"]
    test_rows = case.split.test_rows
    y = tags.where(np.isin(np.arange(len(tags)), case.split.known_rows))
    classifier = TextLinksClassifier(random_state=case.seed)
    classifier.fit(case.collection.documents, y, case.collection.links)
    binarizer = MultiLabelBinarizer().fit(tags.dropna())
    expected = binarizer.transform(tags.iloc[test_rows])
    scores = _compute_f1_scores(expected, binarizer.transform(classifier.transduction_[test_rows]))
    probabilities = classifier.label_distributions_[test_rows]
    has_tag = expected[:, np.isin(binarizer.classes_, classifier.classes_)]
    is_counted = probabilities > MIN_CALIBRATED_PROBABILITY
    calibration_error = compute_calibration_error(probabilities[is_counted], has_tag[is_counted])
    return scores | _get_estimate_scores(classifier) | {"ece": calibration_error}


def score_classes(case: Case, has_descriptions: bool = False, has_columns: bool = False) -> Scores:
    """The default model's accuracy, estimate and calibration error."""
    collection = case.collection
    inputs: dict[str, Any] = {"links": collection.links}
    if has_columns:
        ids = case.read_table("docs")["id"]
        inputs = {"links": case.read_table("links"), "ids": ids, "columns": case.read_columns()}
    classes = dict(enumerate(collection.descriptions or [])) if has_descriptions else None
    classifier = TextLinksClassifier(classes=classes, random_state=case.seed)
    classifier.fit(collection.documents, collection.labels(case.split.known_rows), **inputs)
    decisions = classifier.decide(precision=None).iloc[case.split.test_rows]
    is_correct = decisions["prediction"].to_numpy() == collection.classes[case.split.test_rows]
    calibration_error = compute_calibration_error(decisions["confidence"].to_numpy(), is_correct)
    scores = {"accuracy": 100 * is_correct.mean(), "ece": calibration_error}
    return scores | _get_estimate_scores(classifier)


def _build_link_matrix(links: IndexArray, row_count: int) -> sp.csr_matrix:
    return sp.csr_matrix((np.ones(len(links)), links.T), shape=(row_count, row_count))


def _compute_word_and_character_tfidf(collection: Collection) -> sp.csr_matrix:
    words = TfidfVectorizer(min_df=2, sublinear_tf=True)
    characters = TfidfVectorizer(
        min_df=2, sublinear_tf=True, analyzer="char_wb", ngram_range=(3, 5)
    )
    blocks = [vectorizer.fit_transform(collection.documents) for vectorizer in (words, characters)]
    return normalize(sp.hstack(blocks, format="csr"))


def _compute_tag_margins(
    features: sp.csr_matrix, has_tag: BoolArray, rows: IndexArray, cost: float
) -> FloatArray:
    """The margins of one SVM per tag, trained on `rows`. They are infinite for a constant tag."""
    margins = np.empty(has_tag.shape)
    train_features = features[rows]
    for tag, y in enumerate(has_tag[rows].T):
        if y.all() or not y.any():
            margins[:, tag] = np.inf if y.all() else -np.inf
        else:
            svm = LinearSVC(C=cost, random_state=0).fit(train_features, y)
            margins[:, tag] = svm.decision_function(features)
    return margins


def score_tag_svm(case: Case) -> Scores:
    """Micro-F1 and macro-F1 of one linear SVM per tag."""
    task = build_refit_task(case.collection, case.split.known_rows, case.seed)
    tag_lists: list[list[object]] = [
        [] if tags is None else tags for tags in case.read_table("docs")["labels"]
    ]
    has_tag = MultiLabelBinarizer().fit_transform(tag_lists).astype(bool)
    features = task.tfidf()
    if task.links is not None:
        link_features = normalize(_build_link_matrix(task.links, len(has_tag)))
        features = sp.hstack([features, link_features], format="csr")
    validation_f1 = {}
    for cost in TAG_SVM_COSTS:
        margins = _compute_tag_margins(features, has_tag, task.train, cost)[task.validation]
        for threshold in TAG_SVM_THRESHOLDS:
            scores = _compute_f1_scores(has_tag[task.validation], margins > threshold)
            validation_f1[cost, threshold] = scores["micro_f1"]
    cost, threshold = max(validation_f1, key=validation_f1.__getitem__)
    margins = _compute_tag_margins(features, has_tag, case.split.known_rows, cost)
    test_rows = case.split.test_rows
    return _compute_f1_scores(has_tag[test_rows], margins[test_rows] > threshold)


def score_column_svm(case: Case) -> Scores:
    """The accuracy of a linear SVM on the text, columns and links. Numbers are binned by log2."""
    columns = case.read_columns()
    for name in columns.select_dtypes("number"):
        columns[name] = np.log2(1 + columns[name].abs()).round()
    one_hot = OneHotEncoder().fit_transform(columns.astype(str).fillna(""))
    blocks = [_compute_word_and_character_tfidf(case.collection), normalize(one_hot)]
    ids = case.read_table("docs")["id"]
    links = case.read_table("links")
    for _, typed_links in links.groupby(links.get("type", np.zeros(len(links)))):
        pairs = find_link_rows(ids, typed_links[["source", "target"]].to_numpy())
        matrix = _build_link_matrix(pairs, len(ids))
        blocks += [LINK_FEATURE_WEIGHT * normalize(each) for each in (matrix, matrix.T)]
    task = build_refit_task(case.collection, case.split.known_rows, case.seed)
    features = sp.hstack(blocks, format="csr")
    predictions = predict_with_tuned_cost(task, LinearSVC(random_state=0), [0.3, 0.1, 1], features)
    return {"accuracy": case.collection.compute_accuracy(predictions, case.split.test_rows)}


def predict_with_svm(train: sp.csr_matrix, y: IndexArray, test: sp.csr_matrix) -> IndexArray:
    return np.asarray(LinearSVC(C=0.5, random_state=0).fit(train, y).predict(test))


def predict_with_napkinxc(train: sp.csr_matrix, y: IndexArray, test: sp.csr_matrix) -> IndexArray:
    with tempfile.TemporaryDirectory() as directory:
        model = import_module("napkinxc.models").PLT(directory)
        model.fit(train, y[:, None].tolist())
        return np.array(model.predict(test, top_k=1))[:, 0]


def predict_with_omikuji(train: sp.csr_matrix, y: IndexArray, test: sp.csr_matrix) -> IndexArray:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "train.txt")
        with path.open("wb") as file:
            file.write(f"{len(y)} {train.shape[1]} {y.max() + 1}\n".encode())
            dump_svmlight_file(train, y, file)
        model = import_module("omikuji").Model.train_on_data(str(path))
    rows = (zip(row.indices.tolist(), row.data.tolist(), strict=True) for row in test)
    return np.array([model.predict(list(row), top_k=1)[0][0] for row in rows])


def score_text_baseline(
    predict: Callable[[sp.csr_matrix, IndexArray, sp.csr_matrix], IndexArray], case: Case
) -> Scores:
    """The accuracy of `predict` on word and character TF-IDF."""
    features = _compute_word_and_character_tfidf(case.collection)
    classes = case.collection.classes
    known_rows = case.split.known_rows
    predictions = predict(features[known_rows], classes[known_rows], features[case.split.test_rows])
    return {"accuracy": 100 * np.mean(predictions == classes[case.split.test_rows])}


JOBS: dict[str, Callable[[Case], Scores]] = {
    "tags": score_tags,
    "classes": score_classes,
    "described": partial(score_classes, has_descriptions=True),
    "columns": partial(score_classes, has_columns=True),
    "tags-svm": score_tag_svm,
    "columns-svm": score_column_svm,
    "svm": partial(score_text_baseline, predict_with_svm),
    "omikuji": partial(score_text_baseline, predict_with_omikuji),
    "napkinxc": partial(score_text_baseline, predict_with_napkinxc),
}


def run_job(job: str, directory: Path, protocol: str, seed: int, is_timed: bool = False) -> Scores:
    """The test scores in percent and, if `is_timed`, the seconds and the process's peak memory."""
    case = load_case(directory, protocol, seed, has_tags=job.startswith("tags"))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about rare classes
        timing = time_calls(partial(JOBS[job], case))
    if not is_timed:
        return timing.result
    return timing.result | {"seconds": timing.seconds, "GB": read_peak_gigabytes()}


def run_cases(directory: Path, cases: list[str], seeds: list[int], is_timed: bool) -> Iterator[Row]:
    """One row for each case and seed. A timed run has its own process, for its peak memory."""
    for case, seed in product(cases, seeds):
        job, name, protocol = case.split(":")
        run_case = partial(run_job, job, directory / name, protocol, seed, is_timed)
        if is_timed:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                scores = pool.submit(run_case).result()
        else:
            scores = run_case()
        yield {"job": job, "set": name, "protocol": protocol, "seed": seed, **scores}


def main(argv: list[str] | None = None) -> None:
    parser = build_parser(__doc__, output_help="the CSV file to append to")
    parser.add_argument("directory", type=Path, metavar="COLLECTIONS")
    parser.add_argument("cases", nargs="+", metavar="JOB:COLLECTION:PROTOCOL")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--timed", action="store_true", help="record seconds and peak memory")
    arguments = parser.parse_args(argv)
    rows = run_cases(arguments.directory, arguments.cases, arguments.seeds, arguments.timed)
    write_rows(rows, arguments.output, decimals=3, append=True)


if __name__ == "__main__":
    main()
