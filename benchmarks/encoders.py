"""Score pretrained encoders, frozen and fine-tuned, and their baselines.

    python -m benchmarks.encoders COLLECTIONS mr:few --methods words frozen -o encoders.csv

A case is COLLECTION:PROTOCOL, where the protocol may also be a number of random labels. Encoding
is most of the cost, so `--sample` selects a subset of each collection, which is the same for every
encoder and seed. The methods without labels need the collection's `classes.tsv`.

words       the default model without an encoder
frozen      the default model with the encoder's vectors
tuned       the default model with the fine-tuned encoder, however few the labels are
logistic    logistic regression on the frozen vectors, with C selected on a quarter of the labels
nearest     no labels: the class whose description is nearest by centred cosine
entailment  no labels: a zero-shot entailment model, which reads each document once per class

Each run appends a row to the output. `seconds` is CPU time. An encoder's frozen vectors are
computed once, and count towards the first run that needs them.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.auto.method import Auto
from textlinks_nb.classifier import TextLinksClassifier
from textlinks_nb.core.numeric import FloatArray, IndexArray
from textlinks_nb.data.corpus import make_corpus
from textlinks_nb.experiments.data.collections import (
    Collection,
    RowSplit,
    find_link_rows,
    load_collection,
    split_rows,
)
from textlinks_nb.experiments.data.tasks import build_refit_task, classify_vectors
from textlinks_nb.labels.folds import assign_groups
from textlinks_nb.labels.validation import make_labels
from textlinks_nb.model.fitted import FittedModel
from textlinks_nb.model.training import fit_method
from textlinks_nb.text.cached_texts import get_cached_duplicates
from textlinks_nb.text.encoder_runtime import has_bfloat16
from textlinks_nb.text.encoders import DEFAULT_ENCODER, encode_documents, require_encoder_texts
from textlinks_nb.text.fine_tuning import select_fine_tuning_labels
from textlinks_nb.text.pipeline import FeaturePipeline

CPU = torch.device("cpu")

type Scores = dict[str, float]


def select_documents(collection: Collection, rows: IndexArray) -> Collection:
    """These `rows` of a collection of texts, with the links among them."""
    texts = require_encoder_texts(collection.documents)
    return replace(
        collection,
        documents=[texts[row] for row in rows],
        classes=collection.classes[rows],
        links=None if collection.links is None else find_link_rows(rows, collection.links),
        public_test=None if collection.public_test is None else collection.public_test[rows],
    )


@dataclass(frozen=True)
class Trial:
    """One encoder on the collection in `directory`, or on `sample_size` random documents of it."""

    directory: Path
    protocol: str
    encoder: str
    sample_size: int | None = None

    @cached_property
    def collection(self) -> Collection:
        collection = load_collection(self.directory)
        rows = np.random.default_rng(0).permutation(len(collection.classes))[: self.sample_size]
        return select_documents(collection, np.sort(rows))

    @cached_property
    def vectors(self) -> FloatArray:
        return encode_documents(self.collection.documents, self.encoder, CPU)

    @property
    def descriptions(self) -> list[str]:
        if self.collection.descriptions is None:
            raise ValueError(f"{self.directory} has no classes.tsv")
        return self.collection.descriptions

    def split_rows(self, seed: int) -> RowSplit:
        if not self.protocol.isdigit():
            return split_rows(self.collection, self.protocol, seed)
        split = split_rows(self.collection, "most", seed)
        return RowSplit(*np.split(np.r_[split.known_rows, split.test_rows], [int(self.protocol)]))

    def fit_classifier(self, seed: int, features: FloatArray | None) -> TextLinksClassifier:
        """The default model, fitted with `features` on the split for `seed`."""
        y = self.collection.labels(self.split_rows(seed).known_rows)
        classifier = TextLinksClassifier(random_state=seed, device="cpu")
        return classifier.fit(
            self.collection.documents, y, self.collection.links, features=features
        )


def _score_model(trial: Trial, seed: int, model: FittedModel) -> Scores:
    predictions = model.labels.predict_labels(model.probabilities)
    return {
        "accuracy": trial.collection.compute_accuracy(
            predictions, trial.split_rows(seed).test_rows
        ),
        "estimate": 100 * model.estimate.accuracy if model.estimate else np.nan,
    }


def score_words(trial: Trial, seed: int) -> Scores:
    return _score_model(trial, seed, trial.fit_classifier(seed, features=None).fitted_)


def score_frozen_encoder(trial: Trial, seed: int) -> Scores:
    return _score_model(trial, seed, trial.fit_classifier(seed, trial.vectors).fitted_)


def score_tuned_encoder(trial: Trial, seed: int) -> Scores:
    """This bypasses the classifier, which leaves the encoder frozen if there are few labels."""
    corpus = make_corpus(trial.collection.documents, trial.collection.links)
    labels = make_labels(trial.collection.labels(trial.split_rows(seed).known_rows), len(corpus))
    labels = assign_groups(labels, corpus, get_cached_duplicates(corpus.documents))
    tuning_labels = select_fine_tuning_labels(labels, seed, min_test_count=1)
    assert tuning_labels is not None
    prepared = FeaturePipeline.fit_transform(corpus, trial.encoder, CPU, tuning_labels, seed)
    labels = replace(labels, fine_tuning_rows=tuning_labels.labelled_rows)
    model = fit_method(
        Auto(), prepared.corpus, labels, device=CPU, seed=seed, pipeline=prepared.pipeline
    )
    return _score_model(trial, seed, model)


def score_logistic_regression(trial: Trial, seed: int) -> Scores:
    split = trial.split_rows(seed)
    predictions = classify_vectors(
        build_refit_task(trial.collection, split.known_rows, seed), trial.vectors
    )
    return {"accuracy": trial.collection.compute_accuracy(predictions, split.test_rows)}


def _score_all_documents(collection: Collection, predictions: IndexArray) -> Scores:
    labelled_rows = np.flatnonzero(collection.classes >= 0)
    return {"accuracy": collection.compute_accuracy(predictions, labelled_rows)}


def score_nearest_description(trial: Trial, seed: int) -> Scores:
    """Some descriptions are near every document, so each class's cosines are centred first."""
    cosines = trial.vectors @ encode_documents(trial.descriptions, trial.encoder, CPU).T
    return _score_all_documents(trial.collection, (cosines - cosines.mean(axis=0)).argmax(axis=1))


def score_entailment(trial: Trial, seed: int) -> Scores:
    """Its `seconds` exclude loading the model."""
    transformers = import_module("transformers")
    pipeline = transformers.pipeline("zero-shot-classification", trial.encoder, device=CPU)
    descriptions = trial.descriptions
    classify = partial(
        pipeline, trial.collection.documents, descriptions, batch_size=len(descriptions)
    )
    with torch.autocast("cpu", enabled=has_bfloat16()):
        timing = time_calls(classify, clock=time.process_time)
    predictions = np.array([descriptions.index(output["labels"][0]) for output in timing.result])
    return _score_all_documents(trial.collection, predictions) | {"seconds": timing.seconds}


METHODS: dict[str, Callable[[Trial, int], Scores]] = {
    "words": score_words,
    "frozen": score_frozen_encoder,
    "tuned": score_tuned_encoder,
    "logistic": score_logistic_regression,
    "nearest": score_nearest_description,
    "entailment": score_entailment,
}


def measure_trial(trial: Trial, methods: list[str], seeds: list[int]) -> Iterator[Row]:
    for method, seed in product(methods, seeds):
        row = {
            "case": f"{trial.directory.name}:{trial.protocol}",
            "documents": len(trial.collection.classes),
            "method": method,
            "encoder": "" if method == "words" else trial.encoder,
            "seed": seed,
        }
        timing = time_calls(partial(METHODS[method], trial, seed), clock=time.process_time)
        defaults = {"accuracy": np.nan, "estimate": np.nan, "seconds": timing.seconds}
        yield {**row, **defaults, **timing.result}


def main(argv: list[str] | None = None) -> None:
    parser = build_parser(__doc__, output_help="the CSV file to append to")
    parser.add_argument("directory", type=Path, metavar="COLLECTIONS")
    parser.add_argument("cases", nargs="+", metavar="COLLECTION:PROTOCOL")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["frozen"])
    parser.add_argument("--encoders", nargs="+", default=[DEFAULT_ENCODER])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--sample", type=int, help="use this many documents of each collection")
    arguments = parser.parse_args(argv)
    for case, encoder in product(arguments.cases, arguments.encoders):
        name, _, protocol = case.partition(":")
        trial = Trial(arguments.directory / name, protocol, encoder, arguments.sample)
        rows = measure_trial(trial, arguments.methods, arguments.seeds)
        write_rows(rows, arguments.output, decimals=2, append=True)


if __name__ == "__main__":
    os.environ["TEXTLINKS_CACHE_MB"] = "0"  # so that the times include encoding
    main()
