"""Check the CUDA kernels, time them, try other tile sizes, and fit every model on a GPU.

    python -m benchmarks.gpu -o nbs/results    # as `make test-gpu` does

part    needs                        writes
checks  torch and Triton             checks_cuda.csv: each operation's error against the reference
kernel  and PyG                      kernel_cuda.csv: benchmarks.kernel on the generated graphs
tiles   torch and Triton             tiles_cuda.csv: times with other tile and segment sizes
fits    this package's requirements  fits_cuda.csv: one fit of each model

It is sized for ten minutes on an H100. Each row is written as soon as it is measured, with the
GPU's name. If a part fails, the others still run, and the exit status is 1. Only `fits` is skipped
if a library is missing. A fallback from the Triton kernels to torch's operations is a failure.
"""

import pickle
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.kernel import (
    AttentionInputs,
    check_agreement,
    generate_document_term_graph,
    measure_kernels,
    measure_min_seconds,
    measure_peak_bytes,
)
from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.ops import (
    SparseGraph,
    edge_attention,
    edge_dot,
    edge_softmax,
    edge_sum,
    reference,
    tiles,
)

TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-12, torch.float16: 5e-3, torch.bfloat16: 4e-2}
TILE_SETTINGS = {
    "SEGMENT_LENGTH": (64, 256, 512),
    "_MAX_TILE_SIZE": (512, 2048),
    "num_warps": (2, 4),
}
MIN_FIT_ACCURACY = 0.8
MAX_CPU_PROBABILITY_DIFFERENCE = 1e-3


@dataclass(frozen=True)
class Operation:
    """A public operation, its reference, and whether each argument has a row per link or node."""

    function: Callable[..., Tensor]
    reference: Callable[..., Tensor]
    arguments: tuple[Literal["link", "node"], ...]


OPERATIONS = [
    Operation(edge_attention, lambda *inputs: reference.attention(*inputs)[0], ("link", "node")),
    Operation(edge_softmax, reference.softmax, ("link",)),
    Operation(edge_sum, reference.weighted_sum, ("link", "node")),
    Operation(edge_dot, reference.dot, ("node", "node")),
]


def _compute_output_and_gradients(
    function: Callable[..., Tensor], inputs: list[Tensor]
) -> list[Tensor]:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    output = function(*leaves)
    # Multiples of 1/8 in [-1, 1] are exact in every floating-point type.
    gradient = (torch.arange(output.numel(), device=output.device) % 17 - 8).view(output.shape) / 8
    return [output.detach(), *torch.autograd.grad(output, leaves, gradient.to(output.dtype))]


def check_operations(device: torch.device, document_count: int = 5000) -> Iterator[Row]:
    """The maximum relative error of each operation's output and gradients, by type and shape.

    The oracle is torch's autograd through the reference implementation, in float64. The graph has
    hubs, and its links are shuffled. A second run must give the same bits.
    """
    torch.manual_seed(0)
    sorted_graph = generate_document_term_graph(document_count, device=device)
    order = torch.randperm(sorted_graph.num_links, device=device)
    graph = SparseGraph.from_edge_index(sorted_graph.edge_index[:, order], sorted_graph.num_sources)
    cases = [(dtype, 4, 16) for dtype in TOLERANCES] + [(torch.float32, 3, 5)]
    for (dtype, heads, width), operation in product(cases, OPERATIONS):
        shapes = {"link": (graph.num_links, heads), "node": (graph.num_sources, heads, width)}
        inputs = [
            torch.randn(shapes[kind], device=device).to(dtype) for kind in operation.arguments
        ]
        actual = _compute_output_and_gradients(partial(operation.function, graph), inputs)
        repeated = _compute_output_and_gradients(partial(operation.function, graph), inputs)
        expected = _compute_output_and_gradients(
            partial(operation.reference, graph.by_target), [tensor.double() for tensor in inputs]
        )
        error = max(
            float((result - exact).norm() / exact.norm())
            for result, exact in zip(actual, expected, strict=True)
        )
        name = operation.function.__name__
        case = {"operation": name, "type": str(dtype), "heads": heads, "width": width}
        yield case | {"error": error}
        if not error <= TOLERANCES[dtype]:
            raise RuntimeError(f"{case} has a relative error of {error:.1e}")
        if not all(map(torch.equal, actual, repeated)):
            raise RuntimeError(f"{case} differs between two runs")


@contextmanager
def override_tile_setting(name: str, value: int) -> Iterator[None]:
    """Set a launch option of `ops.cuda`, or a constant of `ops.tiles`, to `value`."""
    from textlinks_nb.ops.cuda import _OPTIONS

    settings = _OPTIONS if name in _OPTIONS else vars(tiles)
    if name not in settings:
        raise ValueError(f"{name!r} is neither a launch option nor a constant of ops.tiles")
    tiles.choose_tile.cache_clear()
    try:
        with patch.dict(settings, {name: value}):
            yield
    finally:
        tiles.choose_tile.cache_clear()


def measure_tiles(
    device: torch.device, document_count: int = 100_000, min_seconds: float = 0.3
) -> Iterator[Row]:
    """The time of attention with one setting changed, and its ratio to the default's time.

    The results must not change. A `ratio` well under 1 on both shapes indicates a better default.
    """
    graph = generate_document_term_graph(document_count, device=device)
    changes = [(name, value) for name, values in TILE_SETTINGS.items() for value in values]
    for heads, width in (4, 16), (1, 64):
        inputs = AttentionInputs(graph, heads, width)
        run_passes = partial(inputs.run_passes, partial(edge_attention, graph))
        expected = run_passes()
        default_seconds = measure_min_seconds(run_passes, min_seconds, device)
        for name, value in changes:
            # A graph caches its plan, so each setting needs a new one.
            new_graph = SparseGraph.from_edge_index(graph.edge_index, graph.num_sources)
            run_passes = partial(inputs.run_passes, partial(edge_attention, new_graph))
            with override_tile_setting(name, value):
                check_agreement(name, run_passes(), expected)
                seconds = measure_min_seconds(run_passes, min_seconds, device)
            case = {"heads": heads, "width": width, "setting": name, "value": value}
            ratio = seconds / default_seconds
            yield case | {"ms": round(1e3 * seconds, 3), "ratio": round(ratio, 3)}


def measure_fits(
    device: torch.device, document_count: int = 10_000, **settings: Any
) -> Iterator[Row]:
    """Each model's accuracy, seconds and peak memory. `settings` are for the papers' models.

    A copy of each model on the CPU must give the same probabilities. The seconds include compiling
    the kernels. The memory is torch's, so `auto`, which runs on the CPU without torch, shows none.
    """
    try:
        from textlinks_nb.classifier import TextLinksClassifier
        from textlinks_nb.model.options import MODELS
        from textlinks_nb.planted import planted
    except ModuleNotFoundError as error:
        print(f"no model is fitted, because {error.name} is not installed")
        return
    data = planted(document_count, signal=0.6)
    label_count = document_count // 5
    for model in MODELS:
        classifier = TextLinksClassifier(model, device=device)
        if model != "auto":
            classifier.set_params(**settings)
        fit = partial(classifier.fit, data.texts, data.labels(label_count), data.links)
        timing = time_calls(partial(measure_peak_bytes, fit, device))
        accuracy = (classifier.transduction_ == data.classes)[label_count:].mean()
        yield {
            "model": model,
            "accuracy": round(100 * accuracy, 2),
            "seconds": round(timing.seconds, 2),
            "peak_mb": round(timing.result / 1e6, 1),
        }
        cpu_copy = pickle.loads(pickle.dumps(classifier)).set_params(device="cpu")
        texts = data.texts[:100]
        difference = abs(classifier.predict_proba(texts) - cpu_copy.predict_proba(texts)).max()
        if accuracy < MIN_FIT_ACCURACY or not difference < MAX_CPU_PROBABILITY_DIFFERENCE:
            raise RuntimeError(
                f"{model} has accuracy {accuracy:.0%}, and differs from the CPU by {difference:.1e}"
            )


PARTS: dict[str, Callable[[torch.device], Iterator[Row]]] = {
    "checks": check_operations,
    "kernel": measure_kernels,
    "tiles": measure_tiles,
    "fits": measure_fits,
}


def run_parts(
    names: Iterable[str], device: torch.device, gpu_name: str, output_directory: Path
) -> list[str]:
    """Write each part's rows to `output_directory`, and return the names of those that failed."""
    output_directory.mkdir(parents=True, exist_ok=True)
    failed_names = []
    for name in names:
        print(f"{name}, on {gpu_name}", flush=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "The Triton kernels")
            try:
                rows = ({**row, "gpu": gpu_name} for row in PARTS[name](device))
                write_rows(rows, output_directory / f"{name}_{device.type}.csv")
            except Exception:
                traceback.print_exc()
                failed_names.append(name)
    return failed_names


def main() -> None:
    parser = build_parser(__doc__, output_help="a directory for the CSV files")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, f"torch {torch.__version__} finds no GPU\n")
    gpu_name = f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    if failed_names := run_parts(arguments.parts, torch.device("cuda"), gpu_name, arguments.output):
        parser.exit(1, f"failed: {', '.join(failed_names)}\n")
    print("all parts passed")


if __name__ == "__main__":
    main()
