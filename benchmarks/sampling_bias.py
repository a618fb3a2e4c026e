"""Compare the reported accuracy, acceptances and class shares with the truth, for biased labels.

    python -m benchmarks.sampling_bias COLLECTIONS agnews snippets -o nbs/results/estimates.csv

Each run takes 3,000 distinct texts of a collection, without links, and labels some by one of these
strategies. It is measured once as it is, and again after an audit of 150 documents.

random     200 at random
even       200, equally many per class, after most documents of all classes but one are removed
missing    200 at random from two thirds of the classes
chosen     two per class, then four batches of twenty from `next_to_label`
first      the first 200 in the file, which are the oldest if it is in date order
screening  50 of one class and 50 of all the others, where that class is 2% of the remainder
noisy      600 at random, of which a fifth have another document's label
corrected  200 at random, then only the wrong predictions among the next 1,000
keywords   those that match the keywords of just one class, three per class, with that class

All figures are in percent, for the unlabelled documents. `held` is whether the interval contains
the true accuracy. `best` is the largest share that any threshold could accept at a precision of
95%, `reached` is whether the accepted predictions, if any, have that precision, and `lost` is
the share of the rarest class that is accepted as another class.

`--labels strays` measures novelty instead, with ten labels per class. The outliers are the
collection's documents with no class or, if it has none, those of a quarter of its classes.
"""

import warnings
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score

from benchmarks.measurement import Row, build_parser, write_rows
from textlinks_nb.classifier import TextLinksClassifier
from textlinks_nb.experiments.data.collections import Collection, load_collection, split_rows
from textlinks_nb.text.encoders import require_encoder_texts
from textlinks_nb.uncertainty.intervals import Interval

DOCUMENT_COUNT = 3000
LABEL_COUNT = 200
AUDIT_SIZE = 150
SCREENING_LABELS_PER_CLASS = 50
MIN_SCREENING_CLASS_SIZE = 111
TARGET_PRECISION = 0.95
ROUNDING_TOLERANCE = 1e-9

# From a shuffled table of `text`, `label` and `given` (the label that the user would give) to the
# table to fit, with a column `is_known`, and perhaps `is_correction` for labels that come later.
type Strategy = Callable[[pd.DataFrame], pd.DataFrame]
type Scores = dict[str, float]


def _fit_classifier(table: pd.DataFrame) -> TextLinksClassifier:
    y = table["given"].where(table["is_known"])
    if "is_correction" not in table:
        return TextLinksClassifier().fit(table["text"], y)
    return TextLinksClassifier().fit(table["text"], y.mask(table["is_correction"])).refit(y)


def _rank_within_class(table: pd.DataFrame) -> pd.Series:
    return table.groupby("label").cumcount()


def label_at_random(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(is_known=np.arange(len(table)) < LABEL_COUNT)


def label_evenly(table: pd.DataFrame) -> pd.DataFrame:
    class_count = table["label"].nunique()
    ranks = _rank_within_class(table)
    table = table.assign(is_known=ranks < LABEL_COUNT // class_count)
    is_majority = table["label"] == table["label"].iloc[0]
    return table[table["is_known"] | is_majority | (ranks % (4 * class_count) == 0)]


def label_some_classes(table: pd.DataFrame) -> pd.DataFrame:
    classes = table["label"].drop_duplicates().sample(frac=1, random_state=table.index[0])
    is_eligible = table["label"].isin(classes.iloc[: max(2, len(classes) * 2 // 3)])
    return table.assign(is_known=is_eligible & (is_eligible.cumsum() <= LABEL_COUNT))


def label_actively(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(is_known=_rank_within_class(table) < 2).reset_index(drop=True)
    for _ in range(4):
        table.loc[_fit_classifier(table).next_to_label(20).index, "is_known"] = True
    return table


def label_first_rows(table: pd.DataFrame) -> pd.DataFrame:
    return label_at_random(table.sort_index())


def label_for_screening(table: pd.DataFrame) -> pd.DataFrame:
    class_sizes = table.groupby("label")["label"].transform("size")
    positive_class = table["label"][class_sizes >= MIN_SCREENING_CLASS_SIZE].iloc[0]
    codes = (table["label"] == positive_class).astype(int)
    table = table.assign(label=codes, given=codes)
    is_negative = table["label"] == 0
    positive_count = SCREENING_LABELS_PER_CLASS + is_negative.sum() // 49  # 1 in 50 is positive
    table = table[is_negative | (_rank_within_class(table) < positive_count)]
    return table.assign(is_known=_rank_within_class(table) < SCREENING_LABELS_PER_CLASS)


def label_noisily(table: pd.DataFrame) -> pd.DataFrame:
    given = table["label"].to_numpy(copy=True)
    given[:120] = given[-120:]
    return table.assign(given=given, is_known=np.arange(len(table)) < 600)


def label_errors_only(table: pd.DataFrame) -> pd.DataFrame:
    table = label_at_random(table)
    is_reviewed = ~table["is_known"] & (np.arange(len(table)) < LABEL_COUNT + 1000)
    is_correction = is_reviewed & (_fit_classifier(table).transduction_ != table["label"])
    return table.assign(is_known=table["is_known"] | is_correction, is_correction=is_correction)


def label_by_keywords(table: pd.DataFrame) -> pd.DataFrame:
    vectorizer = CountVectorizer(binary=True, min_df=15, stop_words="english")
    terms = pd.DataFrame(vectorizer.fit_transform(table["text"]).toarray().astype(bool))
    counts = terms[:400].groupby(table["label"].to_numpy()[:400]).sum()
    keywords = np.argsort(-(2 * counts - counts.sum()).to_numpy(), axis=1)[:, :3]
    matches = terms.to_numpy()[:, keywords].any(axis=2)
    return table.assign(
        given=counts.index[matches.argmax(axis=1)], is_known=matches.sum(axis=1) == 1
    )


STRATEGIES: dict[str, Strategy] = {
    "random": label_at_random,
    "even": label_evenly,
    "missing": label_some_classes,
    "chosen": label_actively,
    "first": label_first_rows,
    "screening": label_for_screening,
    "noisy": label_noisily,
    "corrected": label_errors_only,
    "keywords": label_by_keywords,
}


def _score_decisions(classifier: TextLinksClassifier, table: pd.DataFrame) -> Scores:
    is_unlabelled = ~table["is_known"].to_numpy()
    decisions = classifier.decide()[is_unlabelled]
    expected = table["label"].to_numpy()[is_unlabelled]
    is_correct = decisions["prediction"].to_numpy() == expected
    is_accepted = decisions["accepted"].to_numpy()
    order = np.argsort(-decisions["confidence"].to_numpy())
    precisions = pd.Series(is_correct[order]).expanding().mean()
    best_count = np.flatnonzero(precisions >= TARGET_PRECISION).max(initial=-1) + 1
    is_rarest = expected == pd.Series(expected).value_counts().idxmin()
    estimate = classifier.estimate_
    assert estimate is not None
    return {
        "printed": estimate.accuracy,
        "true": is_correct.mean(),
        "held": estimate.low <= is_correct.mean() <= estimate.high,
        "width": estimate.high - estimate.low,
        "accepted": is_accepted.mean(),
        "best": best_count / len(is_correct),
        "precision": is_correct[is_accepted].mean() if is_accepted.any() else np.nan,
        "reached": not is_accepted.any() or is_correct[is_accepted].mean() >= TARGET_PRECISION,
        "lost": (is_accepted & ~is_correct)[is_rarest].mean(),
    }


def _score_class_shares(classifier: TextLinksClassifier, table: pd.DataFrame) -> Scores:
    shares = classifier.class_shares()
    expected = table["label"].value_counts(normalize=True)[shares.index]
    is_covered = expected.between(
        shares["low"] - ROUNDING_TOLERANCE, shares["high"] + ROUNDING_TOLERANCE
    )
    scores = {
        "shares held": is_covered.mean(),
        "shares width": (shares["high"] - shares["low"]).mean(),
    }
    if (sample_rows := classifier.fitted_.labels.sample_rows) is not None:
        sample_labels = table["label"].to_numpy()[sample_rows]
        intervals = [Interval.from_outcomes(sample_labels == name) for name in shares.index]
        mean_width = np.mean([interval.high - interval.low for interval in intervals])
        scores["sample width"] = (~table["is_known"]).mean() * mean_width
    return scores


def _score_classifier(classifier: TextLinksClassifier, table: pd.DataFrame) -> Scores:
    scores = _score_decisions(classifier, table) | _score_class_shares(classifier, table)
    return {name: 100 * float(value) for name, value in scores.items()}


def measure_strategy(collection: Collection, strategy: Strategy, seed: int) -> Iterator[Scores]:
    """The figures for the labels from `strategy`, first without an audit and then with one."""
    texts = require_encoder_texts(collection.documents)
    table = pd.DataFrame({"text": texts, "label": collection.classes, "given": collection.classes})
    table = table[table["label"] >= 0].drop_duplicates("text").sample(frac=1, random_state=seed)
    table = strategy(table[:DOCUMENT_COUNT]).reset_index(drop=True)
    if table["given"][table["is_known"]].nunique() < 2:  # as in a file that is sorted by class
        return
    classifier = _fit_classifier(table)
    yield _score_classifier(classifier, table) | {"audit": 0}
    sample_rows = classifier.audit(AUDIT_SIZE).index.to_numpy()
    table.loc[sample_rows, "is_known"] = True
    table.loc[sample_rows, "given"] = table.loc[sample_rows, "label"]
    classifier.refit(table["given"].where(table["is_known"]), sample=sample_rows)
    yield _score_classifier(classifier, table) | {"audit": len(sample_rows)}


def measure_novelty(collection: Collection, seed: int) -> float:
    """The area under the ROC curve, in percent, for detecting outliers by their novelty."""
    is_outlier = collection.classes < 0
    if not is_outlier.any():
        classes = np.random.default_rng(seed).permutation(collection.class_count)
        is_outlier = np.isin(collection.classes, classes[: collection.class_count // 4])
    known_rows = split_rows(collection, "10-shot", seed).known_rows
    known_rows = known_rows[~is_outlier[known_rows]]
    novelty = (
        TextLinksClassifier().fit(collection.documents, collection.labels(known_rows)).novelty_
    )
    area = roc_auc_score(np.delete(is_outlier, known_rows), np.delete(novelty, known_rows))
    return 100 * float(area)


def measure_collection(directory: Path, strategies: list[str], seed_count: int) -> Iterator[Row]:
    collection = load_collection(directory)
    for name, seed in product(strategies, range(seed_count)):
        keys = {"collection": directory.name, "labels": name, "seed": seed}
        if name == "strays":
            yield keys | {"auroc": measure_novelty(collection, seed)}
        else:
            yield from (
                keys | scores for scores in measure_strategy(collection, STRATEGIES[name], seed)
            )


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("directory", type=Path, metavar="COLLECTIONS")
    parser.add_argument("names", nargs="+", metavar="COLLECTION")
    parser.add_argument(
        "--labels", nargs="+", choices=[*STRATEGIES, "strays"], default=[*STRATEGIES]
    )
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    rows = (
        row
        for name in arguments.names
        for row in measure_collection(arguments.directory / name, arguments.labels, arguments.seeds)
    )
    write_rows(rows, arguments.output, decimals=1)


if __name__ == "__main__":
    main()
