"""Measure what low precision and the cache gain in time, and what they cost in accuracy.

    python -m benchmarks.encoding speed COLLECTIONS agnews:500 -o encoding_speed.csv
    python -m benchmarks.encoding accuracy COLLECTIONS mr:2000 -o encoding_accuracy.csv

A case is COLLECTION:DOCUMENT_COUNT. The samples and splits are those of `benchmarks.encoders`, and
each run appends to the output.

speed: CPU seconds, so run it on one thread. Timing starts after a warm-up on 32 texts.
  stock    SentenceTransformer.encode with its defaults, on the same model and prompt
  first    this package's encoding, including the writes to an empty cache
  again    the same call, repeated

accuracy: the default model is fitted with the vectors of each data type.
  changed  the percentage of predictions that change when a model fitted with float32 vectors is
           given this type's, as when a saved model moves to another machine
  moved    the mean distance from the float32 vectors, in percent of their mean distance from
           their centroid
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.encoders import Trial
from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.core.numeric import FloatArray
from textlinks_nb.text.encoder_runtime import ENCODER_DTYPES, select_encoder_dtype
from textlinks_nb.text.encoders import (
    DEFAULT_ENCODER,
    encode_documents,
    get_encoder_prompt,
    load_encoder,
    require_encoder_texts,
)

SEED_COUNT = 5


def measure_speed(trial: Trial) -> Iterator[Row]:
    texts = require_encoder_texts(trial.collection.documents)
    prompt = get_encoder_prompt(trial.encoder, "cpu")
    encode_stock = partial(load_encoder(trial.encoder, "cpu").encode, prompt=prompt)

    def encode_texts(texts: list[str]) -> FloatArray:
        return encode_documents(texts, trial.encoder, "cpu")

    functions: dict[str, Callable[[list[str]], object]]
    functions = {"stock": encode_stock, "first": encode_texts, "again": encode_texts}
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        patch.dict(os.environ, TEXTLINKS_CACHE=cache_directory, TEXTLINKS_CACHE_MB=""),
    ):
        warm_up_texts = [text[::-1] for text in texts[:32]]  # reversed, so as not to be cache hits
        encode_stock(warm_up_texts)
        encode_texts(warm_up_texts)
        seconds = {
            name: time_calls(partial(function, texts), clock=time.process_time).seconds
            for name, function in functions.items()
        }
    capability = torch.backends.cpu.get_cpu_capability()
    yield {
        "cpu": capability,
        "threads": torch.get_num_threads(),
        "dtype": select_encoder_dtype(),
        **seconds,
    }


def _encode_in_dtype(trial: Trial, dtype: str) -> FloatArray:
    with patch.dict(os.environ, TEXTLINKS_ENCODER_DTYPE=dtype):
        return encode_documents(trial.collection.documents, trial.encoder, "cpu")


def measure_accuracy(trial: Trial) -> Iterator[Row]:
    collection = trial.collection
    vectors_by_dtype = {dtype: _encode_in_dtype(trial, dtype) for dtype in ENCODER_DTYPES}
    exact_vectors = vectors_by_dtype["float32"]
    spread = np.linalg.norm(exact_vectors - exact_vectors.mean(axis=0), axis=1).mean()
    for seed in range(SEED_COUNT):
        test_rows = trial.split_rows(seed).test_rows
        models = {
            dtype: trial.fit_classifier(seed, vectors)
            for dtype, vectors in vectors_by_dtype.items()
        }
        predictions = {
            dtype: models["float32"].predict(collection.documents, features=vectors)[test_rows]
            for dtype, vectors in vectors_by_dtype.items()
        }
        for dtype, vectors in vectors_by_dtype.items():
            yield {
                "dtype": dtype,
                "seed": seed,
                "accuracy": collection.compute_accuracy(models[dtype].transduction_, test_rows),
                "changed": 100 * np.mean(predictions[dtype] != predictions["float32"]),
                "moved": 100 * np.linalg.norm(vectors - exact_vectors, axis=1).mean() / spread,
            }


def main(argv: list[str] | None = None) -> None:
    measures = {"speed": measure_speed, "accuracy": measure_accuracy}
    parser = build_parser(__doc__, output_help="the CSV file to append to")
    parser.add_argument("measure", choices=measures)
    parser.add_argument("directory", type=Path, metavar="COLLECTIONS")
    parser.add_argument("cases", nargs="+", metavar="COLLECTION:DOCUMENT_COUNT")
    parser.add_argument("--encoders", nargs="+", default=[DEFAULT_ENCODER])
    arguments = parser.parse_args(argv)
    for encoder, case in product(arguments.encoders, arguments.cases):
        name, _, size = case.partition(":")
        trial = Trial(arguments.directory / name, "few", encoder, int(size) if size else None)
        keys = {"set": name, "documents": len(trial.collection.classes), "encoder": encoder}
        rows = [{**keys, **row} for row in measures[arguments.measure](trial)]
        write_rows(rows, arguments.output, decimals=3, append=True)


if __name__ == "__main__":
    main()
