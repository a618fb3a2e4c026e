"""Time each feature through its public interface, against a baseline where there is one.

    python -m benchmarks.speed COLLECTIONS -o nbs/results/speed.csv [--parts fits epochs ...]

Run it on an idle Linux machine. A row's `ours` and `rival` are always from the same run. For both,
libraries are imported and kernels compiled before timing starts; only the parts that run commands
include those costs. The part `setfit` needs `pip install setfit`.

In the parts `scaling`, `wordnet` and `million`, each fit has its own process. Memory is that
process's peak, including Python, the libraries and the input. For the ratios of `scaling`, the
memory that the process held before the input was built is subtracted.
"""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout
from torch_geometric.nn import GCNConv

import textlinks_nb
from benchmarks.kernel import measure_peak_bytes
from benchmarks.measurement import build_parser, read_peak_gigabytes, time_calls, write_rows
from benchmarks.plain_pyg import build_model_pair
from textlinks_nb.classifier import TextLinksClassifier
from textlinks_nb.core.devices import seed_torch
from textlinks_nb.core.numeric import IndexArray
from textlinks_nb.data.corpus import make_corpus
from textlinks_nb.experiments.baselines.pyg_patch import patch_pyg
from textlinks_nb.experiments.data.collections import (
    MINILM_ENCODER,
    Collection,
    load_collection,
    split_rows,
)
from textlinks_nb.experiments.data.tasks import Task, build_refit_task, generate_collection
from textlinks_nb.methods.geat import GeatLda
from textlinks_nb.methods.hgat import NcHgatMethod
from textlinks_nb.report import write_report
from textlinks_nb.text.encoders import encode_documents
from textlinks_nb.widget import Labeller

CLASSIFY_ARGUMENTS = [
    "-m",
    "textlinks_nb",
    "classify",
    "docs.csv",
    "--links",
    "links.csv",
    "-o",
    "out.csv",
]


@dataclass(frozen=True)
class Result:
    """A measurement of `work` in `unit`, and the baseline's if there is one."""

    work: str
    unit: str
    ours: float
    rival: float = np.nan


type Results = Iterator[Result]


def generate_documents(document_count: int, degree: int = 10, length: int = 30) -> Collection:
    """Ten classes, with up to 50,000 words whose frequencies follow Zipf's law."""
    return generate_collection(
        document_count,
        classes=10,
        length=length,
        signal=0.15,
        degree=degree,
        homophily=0.3,
        words=5000,
        zipf=True,
    )


def fit_classifier(
    collection: Collection, known_rows: IndexArray, **settings: Any
) -> TextLinksClassifier:
    y = collection.labels(known_rows)
    return TextLinksClassifier(**settings).fit(collection.documents, y, collection.links)


def predict_with_pyg_gcn(task: Task, epoch_count: int = 200) -> IndexArray:
    """PyG's two-layer GCN on dense TF-IDF, as its documentation has it, at its best epoch."""
    patch_pyg()
    x = torch.tensor(task.tfidf(min_df=5).toarray())
    y = torch.tensor(task.labels)
    edge_index = torch.tensor(np.array(task.adjacency.nonzero())).long()
    predictions = []
    with seed_torch(task.seed, x.device):
        hidden = GCNConv(x.shape[1], 64, cached=True)
        output = GCNConv(64, task.classes, cached=True)

        def compute_logits(is_training: bool) -> Any:
            return output(dropout(hidden(x, edge_index).relu(), 0.5, is_training), edge_index)

        parameters = [*hidden.parameters(), *output.parameters()]
        optimizer = torch.optim.Adam(parameters, lr=0.01, weight_decay=5e-5)
        for _ in range(epoch_count):
            optimizer.zero_grad()
            cross_entropy(compute_logits(is_training=True)[task.train], y[task.train]).backward()
            optimizer.step()
            with torch.no_grad():
                predictions.append(compute_logits(is_training=False).argmax(dim=1).numpy())
    return task.best_of(predictions)


def predict_with_setfit(collection: Collection, known_rows: IndexArray) -> IndexArray:
    """SetFit with its paper's 20 positive and 20 negative pairs per text.

    For 160 labels, that is a third of the library's default training.
    """
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MINILM_ENCODER)
    texts = [collection.documents[row] for row in known_rows]
    dataset = Dataset.from_dict({"text": texts, "label": collection.classes[known_rows]})
    with tempfile.TemporaryDirectory() as directory:
        arguments = TrainingArguments(
            directory, num_iterations=20, save_strategy="no", report_to="none", seed=0
        )
        Trainer(model, arguments, dataset).train()
    return np.asarray(model.predict(collection.documents))


def measure_fits(directory: Path) -> Results:
    for name in "cora-text", "pubmed", "hepth":
        collection = load_collection(directory / name)
        split = split_rows(collection, "most", seed=0)
        task = build_refit_task(collection, split.known_rows, seed=0)
        fit_classifier(collection, split.known_rows)
        predict_with_pyg_gcn(task, epoch_count=1)
        ours = time_calls(partial(fit_classifier, collection, split.known_rows))
        rival = time_calls(partial(predict_with_pyg_gcn, task))
        yield Result(f"fit on {name}, against PyG's GCN", "s", ours.seconds, rival.seconds)
        predictions = (ours.result.transduction_, rival.result)
        accuracies = (collection.compute_accuracy(each, split.test_rows) for each in predictions)
        yield Result(f"accuracy on {name}, against PyG's GCN", "%", *accuracies)


def _run_epoch(
    model: nn.Module, inputs: object, y: Tensor, optimizer: torch.optim.Optimizer
) -> None:
    optimizer.zero_grad()
    output = model(inputs)
    (cross_entropy(output.logits, y, ignore_index=-1) + output.penalty).backward()
    optimizer.step()


def measure_epochs(directory: Path) -> Results:
    for model_name, method, name in (
        ("geat-lda", GeatLda(), "cora-text"),
        ("geat-lda", GeatLda(), "hepth"),
        ("nc-hgat", NcHgatMethod(), "agnews"),
        ("nc-hgat", NcHgatMethod(), "mr"),
    ):
        collection = load_collection(directory / name)
        corpus = make_corpus(collection.documents, collection.links)
        pair = build_model_pair(method, corpus, collection.class_count)
        y = torch.tensor(collection.classes)
        optimizer = torch.optim.Adam(pair.fused.parameters(), fused=True)
        epochs = [
            partial(_run_epoch, model, pair.inputs, y, optimizer)
            for model in (pair.fused, pair.plain)
        ]
        work = f"{model_name} epoch on {name}, against plain PyG"
        yield Result(
            work, "ms", *(1000 * time_calls(epoch, min_count=7).seconds for epoch in epochs)
        )
        yield Result(work, "MB", *(measure_peak_bytes(epoch) / 1e6 for epoch in epochs))


def measure_setfit(directory: Path) -> Results:
    collection = load_collection(directory / "agnews")
    split = split_rows(collection, "few", seed=0)
    encode_documents(["load the encoder"], MINILM_ENCODER, "cpu")
    rival = time_calls(partial(predict_with_setfit, collection, split.known_rows))
    ours = time_calls(partial(fit_classifier, collection, split.known_rows, encoder=MINILM_ENCODER))
    yield Result(
        "few-label agnews with the encoder, against SetFit", "s", ours.seconds, rival.seconds
    )
    predictions = (ours.result.transduction_, rival.result)
    accuracies = (collection.compute_accuracy(each, split.test_rows) for each in predictions)
    yield Result("accuracy on few-label agnews, against SetFit", "%", *accuracies)


def measure_predictions(fitted_count: int = 100_000) -> Results:
    collection = generate_documents(fitted_count + fitted_count // 5, degree=3, length=15)
    assert collection.links is not None
    ids = [f"doc-{row}" for row in range(fitted_count)]
    links = np.array(ids, dtype=object)[
        collection.links[collection.links.max(axis=1) < fitted_count]
    ]
    y = collection.labels(np.arange(fitted_count // 10))[:fitted_count]
    classifier = TextLinksClassifier().fit(collection.documents[:fitted_count], y, links, ids)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model")
        saving = time_calls(partial(classifier.save, path, documents=True))
        loading = time_calls(partial(TextLinksClassifier.load, path))
    yield Result(f"save, with {fitted_count:,} fitted", "s", saving.seconds)
    yield Result(f"load, with {fitted_count:,} fitted", "s", loading.seconds)
    classifier = loading.result
    new_texts = collection.documents[fitted_count:]
    new_links = [("new", "doc-7"), ("doc-9", "new")]
    calls: dict[str, Callable[[], object]] = {
        "predict one": partial(classifier.predict, new_texts[:1]),
        "predict one with links": partial(classifier.predict, new_texts[:1], new_links, ["new"]),
        "explain one": partial(classifier.explain, "doc-7"),
    }
    for name, call in calls.items():
        yield Result(f"{name}, the first call", "ms", 1000 * time_calls(call).seconds)
        yield Result(name, "ms", 1000 * time_calls(call, min_count=30).seconds)
    seconds = time_calls(partial(classifier.predict, new_texts), min_count=3).seconds
    yield Result("predict short documents", "a second", len(new_texts) / seconds)


def measure_interactive_features(
    directory: Path, names: tuple[str, ...] = ("cora-text", "tagmynews")
) -> Results:
    for name in names:
        collection = load_collection(directory / name)
        classifier = fit_classifier(collection, split_rows(collection, "few", seed=0).known_rows)
        evaluation = time_calls(classifier.evaluate)
        yield Result(f"evaluate on {name}", "s", evaluation.seconds)
        with tempfile.TemporaryDirectory() as output_directory:
            report_path = Path(output_directory, "report.html")
            report = time_calls(partial(write_report, classifier, report_path, evaluation.result))
            yield Result(f"report on {name}, after evaluate", "s", report.seconds)
            journal_path = Path(output_directory, "labels.jsonl")
            opening = time_calls(partial(Labeller, classifier, journal_path, auto_refit=False))
            yield Result(f"widget on {name}: open", "s", opening.seconds)
            widget = opening.result
            controller = widget.session
            controller.wait_until_idle()
            label = widget.state["card"]["chosen"][0]
            command = {"do": "label", "label": label, "turn": controller.turn}
            accepting = time_calls(partial(controller.handle_command, command))
            yield Result(f"widget on {name}: Accept", "s", accepting.seconds)
            yield Result(f"widget on {name}: Refit", "s", time_calls(widget.work.refit).seconds)
            controller.wait_until_idle()


def _write_input_files(collection: Collection, known_rows: IndexArray, directory: str) -> None:
    labels = pd.array(collection.labels(known_rows), dtype="Int64")
    documents = pd.DataFrame(
        {"id": range(len(labels)), "text": collection.documents, "label": labels}
    )
    documents.to_csv(Path(directory, "docs.csv"), index=False)
    links = pd.DataFrame(collection.links, columns=["source", "target"])
    links.to_csv(Path(directory, "links.csv"), index=False)


def _time_python(
    arguments: list[str], directory: str, run_count: int = 1, **environment: str
) -> float:
    """The median seconds of a new interpreter with `arguments`, run in `directory`."""
    run_python = partial(
        subprocess.run,
        [sys.executable, *arguments],
        cwd=directory,
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )
    return time_calls(run_python, min_count=run_count).seconds


def measure_commands() -> Results:
    with tempfile.TemporaryDirectory() as directory:
        _write_input_files(generate_documents(200), np.arange(60), directory)
        # A copy of the package has no compiled kernels, like a new installation.
        package = Path(textlinks_nb.__file__).parent
        ignore_caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, Path(directory, package.name), ignore=ignore_caches)
        seconds = _time_python(CLASSIFY_ARGUMENTS, directory)
        yield Result("classify 200 rows, the first time", "s", seconds)
        seconds = _time_python(["-m", "textlinks_nb", "--help"], directory, run_count=5)
        yield Result("textlinks --help", "s", seconds)


def measure_reasons(directory: Path) -> Results:
    """Half of a collection is fitted and saved, and the other half is predicted."""
    for name in "tagmynews", "ohsumed_full", "wordnet":
        collection = load_collection(directory / name)
        new_texts = collection.documents[1::2]
        with tempfile.TemporaryDirectory() as output_directory:
            model_path = Path(output_directory, "model")
            classifier = TextLinksClassifier().fit(
                collection.documents[::2], collection.classes[::2]
            )
            classifier.save(model_path)
            classifier = TextLinksClassifier.load(model_path)
            pd.DataFrame({"text": new_texts}).to_csv(Path(output_directory, "new.csv"), index=False)
            arguments = ["-m", "textlinks_nb", "predict", "model", "new.csv", "-o", "out.csv"]
            ours = _time_python([*arguments, "--reasons"], output_directory, run_count=5)
            rival = _time_python(arguments, output_directory, run_count=5)
        yield Result(f"predict --reasons on {name}, against without", "s", ours, rival)
        ours = time_calls(partial(classifier.reasons, new_texts), min_count=5).seconds
        rival = time_calls(partial(classifier.predict, new_texts), min_count=5).seconds
        yield Result(f"reasons on {name} in Python, against predict", "s", ours, rival)


def measure_processes(directory: Path) -> Results:
    collection = load_collection(directory / "wordnet")
    split = split_rows(collection, "most", seed=0)
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    commands = [[*torchrun, *CLASSIFY_ARGUMENTS], CLASSIFY_ARGUMENTS]
    seconds = []
    accuracies = []
    with tempfile.TemporaryDirectory() as output_directory:
        # The kernels are compiled for a number of classes, so the warm-up has as many.
        warm_up = generate_collection(450, classes=collection.class_count)
        _write_input_files(warm_up, np.arange(450), output_directory)
        for arguments in commands:
            _time_python(arguments, output_directory)
        _write_input_files(collection, split.known_rows, output_directory)
        for arguments in commands:
            seconds.append(_time_python(arguments, output_directory, OMP_NUM_THREADS="1"))
            predictions = pd.read_csv(Path(output_directory, "out.csv"))["prediction"].to_numpy()
            accuracies.append(collection.compute_accuracy(predictions, split.test_rows))
    yield Result("classify wordnet in two processes, against one", "s", *seconds)
    yield Result("accuracy on wordnet in two processes, against one", "%", *accuracies)


@dataclass(frozen=True)
class FitCost:
    seconds: float
    peak_gigabytes: float
    added_gigabytes: float  # beyond the process's memory before the input was built
    accuracy: float


def _measure_fit(build_collection: Callable[[], Collection], label_percent: int) -> FitCost:
    fit_classifier(generate_documents(200), np.arange(60))
    initial_gigabytes = read_peak_gigabytes()
    collection = build_collection()
    split = split_rows(collection, "most", seed=0)
    known_rows = split.known_rows[: len(split.known_rows) * label_percent // 80]
    timing = time_calls(partial(fit_classifier, collection, known_rows))
    accuracy = collection.compute_accuracy(timing.result.transduction_, split.test_rows)
    peak_gigabytes = read_peak_gigabytes()
    return FitCost(timing.seconds, peak_gigabytes, peak_gigabytes - initial_gigabytes, accuracy)


def _measure_fit_in_subprocess(
    build_collection: Callable[[], Collection], label_percent: int = 10
) -> FitCost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_fit, build_collection, label_percent).result()


def measure_scaling() -> Results:
    base = _measure_fit_in_subprocess(partial(generate_documents, 20_000))
    for name, build_collection in {
        "documents": partial(generate_documents, 200_000),
        "links": partial(generate_documents, 20_000, degree=100),
        "text length": partial(generate_documents, 20_000, length=300),
    }.items():
        larger = _measure_fit_in_subprocess(build_collection)
        work = f"ten times the {name}, against 20,000 documents"
        yield Result(work, "s", larger.seconds, base.seconds)
        yield Result(work, "GB", larger.added_gigabytes, base.added_gigabytes)


def measure_large_fit(
    name: str, build_collection: Callable[[], Collection], label_percent: int
) -> Results:
    cost = _measure_fit_in_subprocess(build_collection, label_percent)
    work = f"fit on {name}, {label_percent}% labelled"
    yield Result(work, "s", cost.seconds)
    yield Result(work, "GB", cost.peak_gigabytes)
    yield Result(work, "%", cost.accuracy)


PARTS: dict[str, Callable[[Path], Results]] = {
    "fits": measure_fits,
    "epochs": measure_epochs,
    "setfit": measure_setfit,
    "predicting": lambda _: measure_predictions(),
    "advising": measure_interactive_features,
    "reasons": measure_reasons,
    "commands": lambda _: measure_commands(),
    "scaling": lambda _: measure_scaling(),
    "wordnet": lambda directory: measure_large_fit(
        "wordnet", partial(load_collection, directory / "wordnet"), label_percent=80
    ),
    "million": lambda _: measure_large_fit(
        "a million documents and ten million links",
        partial(generate_documents, 10**6),
        label_percent=10,
    ),
    "processes": measure_processes,
}


def main(argv: list[str] | None = None) -> None:
    parser = build_parser(__doc__)
    parser.add_argument("directory", type=Path, metavar="COLLECTIONS")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args(argv)
    os.environ["TEXTLINKS_CACHE_MB"] = "0"  # or an encoder's second run would only read the cache
    rows = (
        {"part": name} | asdict(result)
        for name in arguments.parts
        for result in PARTS[name](arguments.directory)
    )
    write_rows(rows, arguments.output, decimals=3)


if __name__ == "__main__":
    main()
