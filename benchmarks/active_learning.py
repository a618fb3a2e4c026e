"""Measure explanations, the selection of documents to label, and the detection of label errors.

    python -m benchmarks.active_learning -o nbs/results/usefulness.csv

It downloads its data sets, and needs `pip install cleanlab`.

faithfulness  From each of 200 test documents, delete the three terms that `explain` ranks first,
              and record the drop in the predicted class's probability. The control deletes as
              many other content words, at random.
choosing      A third of the documents are reserved for testing, and never offered. Starting from
              ten random labels, label the documents from `next_to_label`, fifteen at a time,
              until there are a hundred.
wrong_labels  Every document is labelled, and a tenth of the labels are changed to a random other
              class. Average precision scores the whole ranking, and F1 the flagged set. cleanlab
              gets five-fold probabilities from logistic regression on TF-IDF.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import regex
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import cross_val_predict

from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.classifier import TextLinksClassifier
from textlinks_nb.core.numeric import BoolArray, IndexArray
from textlinks_nb.data.corpus import Array
from textlinks_nb.errors import FewLabelsWarning
from textlinks_nb.experiments.data.collections import MINILM_ENCODER, Collection, split_rows
from textlinks_nb.experiments.data.datasets import load_dataset
from textlinks_nb.experiments.data.tasks import Task
from textlinks_nb.model.options import MODELS
from textlinks_nb.text.preprocessing import is_content_token

EXPLAINED_DOCUMENT_COUNT = 200
DELETED_TERM_COUNT = 3
INITIAL_LABEL_COUNT = 10
QUERY_BATCH_SIZE = 15

type Scores = dict[str, float]


def _fit_classifier(
    collection: Collection, known_rows: IndexArray, seed: int, **settings: Any
) -> TextLinksClassifier:
    classifier = TextLinksClassifier(random_state=seed, **settings)
    return classifier.fit(collection.documents, collection.labels(known_rows), collection.links)


def _delete_terms(text: str, terms: list[str]) -> str:
    for term in terms:
        text = regex.sub(rf"(?i)(?<!\w){regex.escape(term)}(?!\w)", " ", text)
    return text


def measure_faithfulness(collection: Collection, seed: int, **settings: Any) -> Scores:
    """The mean drop in percentage points for the named and the other words, and the CPU time."""
    split = split_rows(collection, "few", seed)
    rng = np.random.default_rng(seed)
    classifier = _fit_classifier(collection, split.known_rows, seed, **settings)
    rows = split.test_rows[:EXPLAINED_DOCUMENT_COUNT]
    timing = time_calls(lambda: [classifier.explain(row) for row in rows], clock=time.process_time)
    versions = []
    for row, explanation in zip(rows, timing.result, strict=True):
        text = collection.documents[row]
        named_terms = [term for term, _ in explanation.terms[:DELETED_TERM_COUNT]]
        reduced_text = _delete_terms(text, named_terms)
        other_words = sorted(
            filter(is_content_token, set(regex.findall(r"\w+", reduced_text.lower())))
        )
        control_words = rng.permutation(other_words)[: len(" ".join(named_terms).split())].tolist()
        versions += [text, reduced_text, _delete_terms(text, control_words)]
    probabilities = classifier.predict_proba(versions).reshape(len(rows), 3, -1)
    codes = np.searchsorted(classifier.classes_, classifier.transduction_[rows])
    original, reduced, control = 100 * probabilities[np.arange(len(rows)), :, codes].mean(axis=0)
    milliseconds = 1000 * timing.seconds / len(rows)
    return {"named": original - reduced, "others": original - control, "milliseconds": milliseconds}


def measure_queries(collection: Collection, seed: int, budget: int = 100) -> Scores:
    """The accuracy with `budget` selected labels, and with 1 to 3 times as many random ones."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(collection.classes >= 0))
    pool_rows, test_rows = np.split(rows, [len(rows) * 2 // 3])
    skipped_rows = np.setdiff1d(np.arange(len(collection.classes)), pool_rows)
    known_rows = pool_rows[:INITIAL_LABEL_COUNT]
    classifier = _fit_classifier(collection, known_rows, seed)

    def refit_and_score(labelled_rows: IndexArray) -> float:
        classifier.refit(collection.labels(labelled_rows))
        return collection.compute_accuracy(classifier.transduction_, test_rows)

    scores = {}
    while len(known_rows) < budget:
        queries = classifier.next_to_label(
            min(QUERY_BATCH_SIZE, budget - len(known_rows)), skipped_rows
        )
        known_rows = np.r_[known_rows, queries.index]
        scores[f"{budget} chosen"] = refit_and_score(known_rows)
    for label_count in budget, budget * 3 // 2, 2 * budget, 3 * budget:
        scores[f"{label_count} random"] = refit_and_score(pool_rows[:label_count])
    return scores


@dataclass(frozen=True)
class Detections:
    """For each label, a score that is higher for a likelier error, and whether it is flagged."""

    scores: Array
    is_flagged: BoolArray


def detect_with_cleanlab(
    collection: Collection, rows: IndexArray, labels: IndexArray
) -> Detections:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    tfidf = Task.of(collection, rows, rows, seed=0).tfidf()[rows]
    model = LogisticRegression(C=10, max_iter=500)
    probabilities = cross_val_predict(model, tfidf, labels, method="predict_proba")
    is_flagged = find_label_issues(labels, probabilities, n_jobs=1)
    return Detections(-get_label_quality_scores(labels, probabilities), is_flagged)


def detect_with_textlinks(
    collection: Collection, rows: IndexArray, labels: IndexArray, has_links: bool = True
) -> Detections:
    y = np.full(len(collection.classes), None)
    y[rows] = labels
    classifier = TextLinksClassifier().fit(
        collection.documents, y, collection.links if has_links else None
    )
    ranks = classifier.suspect_labels(len(rows)).index.get_indexer(rows)
    return Detections(-ranks, np.isin(rows, classifier.suspect_labels().index))


DETECTORS: dict[str, Callable[[Collection, IndexArray, IndexArray], Detections]] = {
    "textlinks": detect_with_textlinks,
    "textlinks without links": partial(detect_with_textlinks, has_links=False),
    "cleanlab": detect_with_cleanlab,
}


def measure_label_errors(collection: Collection, seed: int, detector: str) -> Scores:
    """The average precision and F1 of `detector`, in percent."""
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(collection.classes >= 0)
    is_flipped = rng.permutation(len(rows)) < len(rows) // 10
    shifts = np.where(is_flipped, rng.integers(1, collection.class_count, len(rows)), 0)
    labels = (collection.classes[rows] + shifts) % collection.class_count
    detections = DETECTORS[detector](collection, rows, labels)
    return {
        "average precision": 100 * average_precision_score(is_flipped, detections.scores),
        "F1": 100 * f1_score(is_flipped, detections.is_flagged),
    }


def measure_all() -> Iterator[Row]:
    load_cached_dataset = cache(load_dataset)

    def measure_seeds(
        name: str,
        dataset: str,
        method: str,
        seed_count: int,
        measure: Callable[[Collection, int], Scores],
    ) -> Iterator[Row]:
        for seed in range(seed_count):
            keys = {"measure": name, "dataset": dataset, "method": method, "seed": seed}
            for figure, value in measure(load_cached_dataset(dataset), seed).items():
                yield keys | {"figure": figure, "value": value}

    for model in MODELS:
        yield from measure_seeds(
            "faithfulness", "agnews", model, 1, partial(measure_faithfulness, model=model)
        )
    for dataset, seed_count in {"agnews": 5, "snippets": 5, "cora-text": 20}.items():
        yield from measure_seeds("choosing", dataset, "auto", seed_count, measure_queries)
    for detector in DETECTORS:
        measure = partial(measure_label_errors, detector=detector)
        yield from measure_seeds("wrong_labels", "cora-text", detector, 5, measure)
    measure = partial(measure_faithfulness, encoder=MINILM_ENCODER)
    yield from measure_seeds("faithfulness", "agnews", "auto with the encoder", 1, measure)


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    warnings.simplefilter("ignore", FewLabelsWarning)
    write_rows(measure_all(), arguments.output, decimals=2)


if __name__ == "__main__":
    main()
