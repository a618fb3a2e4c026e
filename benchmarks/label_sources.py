"""Measure accuracy and fit time with votes from rules, annotators or a recorded teacher.

    python -m benchmarks.label_sources COLLECTIONS/agnews COLLECTIONS/dynasent -o label_sources.csv

A collection has `docs.parquet` (id, text, label), `votes.parquet` (id, source, label) and, if its
classes are described, `classes.tsv`. Votes that have one source are a recorded teacher's, which may
be asked about 10% or 30% of the documents. Each run trusts the labels of 0 or 100 random documents,
and is scored on all others.
"""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.classifier import TextLinksClassifier

TRUSTED_COUNTS = (0, 100)
BUDGET_SHARES = (0.1, 0.3)


@dataclass(frozen=True)
class VotedCollection:
    documents: pd.DataFrame  # indexed by id
    votes: pd.DataFrame
    classes: dict[str, str]

    def fit_labels(self, y: pd.Series, **arguments: Any) -> TextLinksClassifier:
        classifier = TextLinksClassifier(classes=self.classes)
        return classifier.fit(self.documents["text"], y, ids=self.documents.index, **arguments)

    def ask_teacher(self, texts: Sequence[str], classes: Mapping[Any, str]) -> list[str]:
        """The recorded vote on the first document with each of `texts`."""
        labels = self.votes.set_index("id")["label"][self.documents.index]
        return list(labels.groupby(self.documents["text"]).first()[list(texts)])


def load_voted_collection(directory: Path) -> VotedCollection:
    documents = pd.read_parquet(directory / "docs.parquet").set_index("id")
    classes = {name: name for name in documents["label"].unique()}
    if (path := directory / "classes.tsv").exists():
        classes = pd.read_csv(path, sep="\t", index_col="label")["description"].to_dict()
    return VotedCollection(documents, pd.read_parquet(directory / "votes.parquet"), classes)


def find_majority_labels(votes: pd.DataFrame, seed: int) -> pd.Series:
    """The most frequent vote on each document, by id. Ties are broken at random."""
    counts = votes.groupby(["id", "label"]).size().sample(frac=1, random_state=seed)
    return counts.sort_values(kind="stable").reset_index().groupby("id")["label"].last()


def measure_run(
    collection: VotedCollection, trusted_count: int, budget_share: float, seed: int
) -> Iterator[Row]:
    """The scores and CPU seconds of three fits. A `budget_share` of NaN means all votes."""
    truth = collection.documents["label"]
    rng = np.random.default_rng(seed)
    y = truth.where(np.isin(np.arange(len(truth)), rng.permutation(len(truth))[:trusted_count]))
    has_teacher = not np.isnan(budget_share)
    votes = collection.votes
    if has_teacher:
        votes = votes.sample(int(budget_share * len(truth)), random_state=seed)
    majority = y.fillna(find_majority_labels(votes, seed))

    def fit_votes() -> TextLinksClassifier:
        if has_teacher:
            return collection.fit_labels(y).query_teacher(collection.ask_teacher, len(votes))
        return collection.fit_labels(y, votes=votes)

    fits = {
        "without votes": lambda: collection.fit_labels(y),
        "majority as labels": lambda: collection.fit_labels(majority),
        "with votes": fit_votes,
    }
    for method, fit in fits.items():
        timing = time_calls(fit, clock=time.process_time)
        expected = truth[y.isna()]
        predicted = timing.result.transduction_[y.isna()]
        yield {
            "method": method,
            "accuracy": 100 * (expected == predicted).mean(),
            "macro_f1": 100 * f1_score(expected, predicted, average="macro"),
            "cpu_seconds": timing.seconds,
        }


def measure_collection(directory: Path, seeds: range) -> Iterator[Row]:
    collection = load_voted_collection(directory)
    budget_shares = BUDGET_SHARES if collection.votes["source"].nunique() == 1 else (np.nan,)
    collection.fit_labels(collection.documents["label"])  # loads the libraries and the kernels
    for trusted_count, budget_share, seed in product(TRUSTED_COUNTS, budget_shares, seeds):
        case = {"collection": directory.name, "trusted": trusted_count, "budget": budget_share}
        for row in measure_run(collection, trusted_count, budget_share, seed):
            yield {**case, "seed": seed, **row}


def main(argv: list[str] | None = None) -> None:
    parser = build_parser(__doc__)
    parser.add_argument("collections", nargs="+", type=Path, help="directories")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args(argv)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    rows = (row for path in arguments.collections for row in measure_collection(path, seeds))
    with warnings.catch_warnings(action="ignore"):
        write_rows(rows, arguments.output, decimals=2)


if __name__ == "__main__":
    main()
