"""Measure time, memory and accuracy on more documents than are fitted, and with a killed worker.

    python -m benchmarks.streaming COLLECTIONS/tagmynews -o nbs/results/streaming.csv

Every run is the command line in its own process, from files to files. Memory is the resident set
size, summed over the command and its workers twenty times a second, so shared libraries count once
per process.

scale     `classify` and `predict` on generated documents, at the full size and at a quarter of it.
clusters  `predict` on three tenths as many, on local Dask clusters of one and two single-threaded
          workers. The time includes the command's start and the workers' imports, but not the
          cluster's start. In a third run, a worker is killed after a third of the parts. Each
          output must have every id once, in order. Its first half is compared with a run in memory.
fifth     The real collection with 40 labels per class, with all and with a fifth of it fitted.
"""

import logging
import math
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.experiments.data.collections import Collection, load_collection, split_rows

MAX_LABEL_COUNT = 10_000
MAX_PART_ROW_COUNT = 250_000
MEMORY_BUDGET_GIGABYTES = 4
POLL_INTERVAL_SECONDS = 0.05
# One unit in the fourth decimal: single-precision sums depend on the size of the batch.
NUMBER_TOLERANCE = 1.5e-4


def write_documents(
    source: Collection,
    document_count: int,
    directory: Path,
    part_row_count: int = MAX_PART_ROW_COUNT,
) -> Path:
    """Write `document_count` generated documents as Parquet files in the new `directory`.

    Each is a text of `source` in which every word is replaced, with probability 0.5, by a word of
    another text of its class. The words and lengths are therefore real, and few documents are
    duplicates. The first tenth are labelled, up to `MAX_LABEL_COUNT`. The ids are the row indices,
    and the true class is in the column `truth`, which the fit does not read.
    """
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(source.classes >= 0)
    rows = rows[np.argsort(source.classes[rows], kind="stable")]
    classes = source.classes[rows]
    word_lists = [source.documents[row].split() for row in rows]
    words = np.array([word for word_list in word_lists for word in word_list], object)
    source_lengths = np.array([len(word_list) for word_list in word_lists])
    text_offsets = np.r_[0, source_lengths.cumsum()]
    class_offsets = text_offsets[np.searchsorted(classes, np.arange(classes.max() + 2))]
    directory.mkdir()
    for first_id in range(0, document_count, part_row_count):
        ids = np.arange(first_id, min(document_count, first_id + part_row_count))
        templates = rng.integers(len(rows), size=len(ids))
        lengths = source_lengths[templates]
        ends = lengths.cumsum()
        token_classes = np.repeat(classes[templates], lengths)
        originals = np.arange(ends[-1]) + np.repeat(
            text_offsets[templates] - ends + lengths, lengths
        )
        replacements = rng.integers(class_offsets[token_classes], class_offsets[token_classes + 1])
        tokens = words[np.where(rng.random(ends[-1]) < 0.5, originals, replacements)].tolist()
        texts = [
            " ".join(tokens[start:end]) for start, end in zip(ends - lengths, ends, strict=True)
        ]
        truth = pd.Series(classes[templates]).astype(str)
        labels = truth.where(ids < min(MAX_LABEL_COUNT, document_count // 10))
        table = pd.DataFrame({"id": ids, "text": texts, "label": labels, "truth": truth})
        table.to_parquet(directory / f"{first_id:012}.parquet")
    return directory


@dataclass(frozen=True)
class Result:
    """A measurement of `work` on that many `documents`."""

    work: str
    documents: int
    unit: str
    value: float


@dataclass(frozen=True)
class CommandRun:
    seconds: float
    peak_gigabytes: float
    output: str

    @property
    def estimated_accuracy(self) -> float:
        return float(re.findall(r"Estimated accuracy: ([\d.]+)%", self.output)[0])


def _watch_process(process: psutil.Popen, on_poll: Callable[[], None] | None) -> int:
    """Wait for `process`, and return the peak resident bytes of it and its descendants."""
    peak_bytes = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in processes))
        if on_poll:
            on_poll()
        time.sleep(POLL_INTERVAL_SECONDS)
    return peak_bytes


def run_textlinks(*arguments: object, on_poll: Callable[[], None] | None = None) -> CommandRun:
    """Run `textlinks` with `arguments`, and call `on_poll` repeatedly until it exits."""
    command = [sys.executable, "-m", "textlinks_nb", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, stdout=log, stderr=log)
        timing = time_calls(lambda: _watch_process(process, on_poll))
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(output)
    return CommandRun(timing.seconds, timing.result / 1e9, output)


def _read_output_parts(directory: Path, document_count: int) -> Iterator[pd.DataFrame]:
    """The parts in `directory`, which must have the ids from 0 to `document_count`, in order."""
    row_count = 0
    for path in sorted(directory.glob("part-*")):
        table = pd.read_parquet(path)
        if not np.array_equal(table["id"].astype(int), row_count + np.arange(len(table))):
            raise RuntimeError(f"{path} has ids out of order")
        row_count += len(table)
        yield table
    if row_count != document_count:
        raise RuntimeError(f"{directory} has {row_count:,} rows, not {document_count:,}")


def _compute_accuracy(directory: Path, document_count: int) -> float:
    is_correct = pd.concat(
        (table["prediction"] == table["truth"])[table["label"] == ""]
        for table in _read_output_parts(directory, document_count)
    )
    return 100 * float(is_correct.mean())


def measure_scale(source: Collection, document_count: int, directory: Path) -> Iterator[Result]:
    output_directory = directory / "out"
    model_path = directory / "model"
    options = ("-o", output_directory, "--memory", MEMORY_BUDGET_GIGABYTES)
    for count in document_count // 4, document_count:
        input_directory = write_documents(source, count, directory / f"docs-{count}")
        run = run_textlinks(
            "classify", input_directory, *options, "--keep", "truth", "--save", model_path
        )
        sample_match = re.search(r"Fitting on ([\d,]+) of", run.output)
        fitted_count = int(sample_match[1].replace(",", "")) if sample_match else count
        yield Result("classify", count, "s", run.seconds)
        yield Result("classify", count, "GB", run.peak_gigabytes)
        yield Result("classify", count, "fitted", fitted_count)
        yield Result("classify, accuracy", count, "%", _compute_accuracy(output_directory, count))
        yield Result("classify, estimated accuracy", count, "%", run.estimated_accuracy)
        run = run_textlinks("predict", model_path, input_directory, *options)
        yield Result("predict", count, "s", run.seconds)
        yield Result("predict", count, "GB", run.peak_gigabytes)


@contextmanager
def start_local_cluster(worker_count: int) -> Iterator[Any]:
    """A Dask cluster that listens on the loopback interface only, with one thread per worker."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
        env={"NUMBA_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"},
    ) as cluster:
        yield cluster


@dataclass
class WorkerKiller:
    """Kills one worker of `cluster` once `part_count` parts are staged in `directory`."""

    cluster: Any
    directory: Path
    part_count: int
    has_killed: bool = False

    def poll_parts(self) -> None:
        with suppress(OSError):  # the staging directory may vanish during the listing
            parts = list(self.directory.glob(".textlinks-*/parts/part-*"))
            if not self.has_killed and len(parts) >= self.part_count:
                self.has_killed = True
                psutil.Process(next(iter(self.cluster.workers.values())).pid).kill()


def _count_different_rows(actual: pd.DataFrame, expected: pd.DataFrame) -> int:
    numbers = ["confidence", "novelty"]
    has_other_number = ((actual[numbers] - expected[numbers]).abs() > NUMBER_TOLERANCE).any(axis=1)
    return int((has_other_number | (actual != expected).drop(columns=numbers).any(axis=1)).sum())


def measure_clusters(source: Collection, document_count: int, directory: Path) -> Iterator[Result]:
    count = document_count * 3 // 10
    model_path = directory / "model"
    output_directory = directory / "out"
    part_row_count = min(MAX_PART_ROW_COUNT, math.ceil(count / 8))
    input_directory = write_documents(source, count, directory / "docs", part_row_count)
    run_textlinks(
        "classify", min(input_directory.iterdir()), "-o", output_directory, "--save", model_path
    )
    pd.read_parquet(input_directory)[: count // 2].to_parquet(directory / "half.parquet")
    run_textlinks(
        "predict", model_path, directory / "half.parquet", "-o", directory / "expected.parquet"
    )
    expected = pd.read_parquet(directory / "expected.parquet")
    for name, worker_count, should_kill in (
        ("one worker", 1, False),
        ("two workers", 2, False),
        ("two workers, one killed", 2, True),
    ):
        with start_local_cluster(worker_count) as cluster:
            killer = WorkerKiller(
                cluster, directory, len(list(output_directory.glob("part-*"))) // 3
            )
            options = ("-o", output_directory, "--scheduler", cluster.scheduler_address)
            on_poll = killer.poll_parts if should_kill else None
            run = run_textlinks("predict", model_path, input_directory, *options, on_poll=on_poll)
        if should_kill and not killer.has_killed:
            raise RuntimeError("the run ended before a worker was killed: increase --documents")
        actual = pd.concat(_read_output_parts(output_directory, count), ignore_index=True)
        different_count = _count_different_rows(actual[: count // 2], expected)
        yield Result(f"predict, {name}", count, "s", run.seconds)
        yield Result(f"predict, {name}", count, "rows unlike", different_count)


def measure_partial_fit(
    source: Collection, directory: Path, seed_count: int = 5
) -> Iterator[Result]:
    count = len(source.classes)
    table = pd.DataFrame({"text": source.documents, "truth": pd.Series(source.classes).astype(str)})
    input_path = directory / "docs.parquet"
    output_directory = directory / "out"
    runs = []
    for seed in range(seed_count):
        is_known = table.index.isin(split_rows(source, "few", seed).known_rows)
        table.assign(label=table["truth"].where(is_known)).to_parquet(input_path)
        scores = {}
        for name, fitted_count in {"all fitted": count, "a fifth fitted": count // 5}.items():
            options = ("--keep", "truth", "--fit", fitted_count, "--seed", seed)
            run = run_textlinks("classify", input_path, "-o", output_directory, *options)
            scores[f"{name}, accuracy"] = _compute_accuracy(output_directory, count)
            scores[f"{name}, estimated accuracy"] = run.estimated_accuracy
        runs.append(scores)
    for work, mean in pd.DataFrame(runs).mean().items():
        yield Result(work, count, "%", mean)


PARTS: dict[str, Callable[[Collection, int, Path], Iterator[Result]]] = {
    "scale": measure_scale,
    "clusters": measure_clusters,
    "fifth": lambda source, _, directory: measure_partial_fit(source, directory),
}


def run_parts(names: list[str], source: Collection, document_count: int) -> Iterator[Row]:
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            yield from map(asdict, PARTS[name](source, document_count, Path(directory)))


def main(argv: list[str] | None = None) -> None:
    parser = build_parser(__doc__)
    parser.add_argument(
        "collection", type=Path, help="the directory of a collection of short texts"
    )
    parser.add_argument("--documents", type=int, default=10_000_000)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args(argv)
    rows = run_parts(arguments.parts, load_collection(arguments.collection), arguments.documents)
    write_rows(rows, arguments.output, decimals=2)


if __name__ == "__main__":
    main()
