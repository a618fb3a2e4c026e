"""Compare a model's accuracy when it is trained in sampled batches and on the whole network.

    python -m benchmarks.sampled_batches generated COLLECTIONS/hepth -o nbs/results/sampling.csv

`generated` is 310,000 planted documents, just above the size at which sampling starts by default.
On smaller collections, sampling is forced. 80% of the documents are labelled.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.measurement import Row, build_parser, write_rows
from textlinks_nb.data.corpus import make_corpus
from textlinks_nb.experiments.data.collections import Collection, load_collection
from textlinks_nb.experiments.data.tasks import generate_collection
from textlinks_nb.experiments.runs import build_split
from textlinks_nb.labels.codes import Labels
from textlinks_nb.methods import sampling
from textlinks_nb.model.options import MODELS, get_method_class


def generate_documents(document_count: int) -> Collection:
    """Short documents in four classes, with weak signals in both the words and the links."""
    return generate_collection(
        document_count,
        classes=4,
        length=8,
        signal=0.25,
        degree=2,
        homophily=0.5,
        words=5000,
        zipf=True,
    )


def compare_training_modes(collection: Collection, model: str, seed: int) -> Iterator[Row]:
    """The test accuracy in percent of `model`, first with sampled batches and then without."""
    split = build_split(collection, "most", seed)
    task = split.task
    corpus = make_corpus(collection.documents, collection.links)
    learn = get_method_class(model)().learner(corpus, task.classes, torch.device("cpu"), seed)
    limits = {
        "sampled": min(sampling.MAX_FULL_BATCH_DOCUMENTS, len(corpus) - 1),
        "whole": len(corpus),
    }
    for mode, limit in limits.items():
        with patch.object(sampling, "MAX_FULL_BATCH_DOCUMENTS", limit):
            fit = learn(Labels.from_codes(np.arange(task.classes), task.labels), task.validation)
        accuracy = collection.compute_accuracy(fit.probabilities.argmax(axis=1), split.test_rows)
        yield {"model": model, "training": mode, "seed": seed, "accuracy": accuracy}


def measure_collections(paths: list[Path], model: str, seed_count: int) -> Iterator[Row]:
    for path, seed in product(paths, range(seed_count)):
        collection = (
            generate_documents(310_000) if str(path) == "generated" else load_collection(path)
        )
        for row in compare_training_modes(collection, model, seed):
            yield {"collection": path.name, **row}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("collections", nargs="+", type=Path, help="directories, or `generated`")
    parser.add_argument("--model", choices=sorted({*MODELS} - {"auto"}), default="geat-lda")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    rows = measure_collections(arguments.collections, arguments.model, arguments.seeds)
    write_rows(rows, arguments.output, decimals=2)


if __name__ == "__main__":
    main()
