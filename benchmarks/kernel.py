"""Time edge attention, forward plus backward, against five other implementations.

    python -m benchmarks.kernel --data COLLECTIONS -o nbs/results/kernel_cpu.csv

It needs PyG, and uses torch-sparse if that is installed. Without `--data`, only the generated
graphs run, and torch and PyG are the only requirements.

Graphs. A generated document-term graph has the shape of GEAT's network. A uniform graph is the
opposite extreme: short rows, no hubs and no locality.

Baselines. Each is PyG's softmax followed by a weighted sum from a public library. Links are sorted
by target, and all index structures are built before timing starts. PyG has two softmax paths, and
each case uses the faster. `embedding_bag` computes all heads in one call. The three matrix products
take one weight per link, so they run once per head. GEAT does not sort its links, so on its
networks `edge_attention` is also timed in the order that GEAT uses.

Measurement. An implementation's first run warms it up, and must agree with `edge_attention`. Its
time is the minimum of at least two more runs, repeated for half a second. Peak memory counts
torch's allocations beyond the inputs and the graph. `bandwidth_share` counts only the memory
traffic that no kernel can avoid, so it shows the distance from that lower bound.
"""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from statistics import geometric_mean
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from benchmarks.measurement import Row, build_parser, time_calls, write_rows
from textlinks_nb.ops import SparseGraph, edge_attention

if TYPE_CHECKING:
    import pandas as pd

CPU = torch.device("cpu")
SORTED_KERNEL = "edge_attention"
UNSORTED_KERNEL = "edge_attention, unsorted"
CASE_COLUMNS = ["family", "graph", "links", "heads", "width"]
FLOAT32_BYTES = 4
MAX_RELATIVE_ERROR = 1e-3
# With 80 million weights, embedding_bag made an illegal memory access on an H100, which ends all
# work on the device.
MAX_GPU_BAG_WEIGHT_COUNT = 2**26

# From one number per link and head, and one vector per node and head, to one vector per target.
type Aggregation = Callable[[Tensor, Tensor], Tensor]


def _build_symmetric_graph(
    first: ArrayLike, second: ArrayLike, node_count: int, device: torch.device
) -> SparseGraph:
    keys = np.append(first, second) * node_count + np.append(second, first)
    pairs = torch.as_tensor(keys, device=device).unique()
    edge_index = torch.stack([pairs % node_count, pairs // node_count])
    return SparseGraph.from_edge_index(edge_index, node_count)


def generate_document_term_graph(
    document_count: int, term_count: int = 512, topic_count: int = 16, device: torch.device = CPU
) -> SparseGraph:
    """Documents, then terms, then topics, with about 92 links per document.

    Each document draws 30 terms by Zipf's law and cites two other documents. Each topic is linked
    to every document and term.
    """
    rng = np.random.default_rng(0)
    frequencies = 1 / (10 + np.arange(term_count))
    terms = rng.choice(term_count, 30 * document_count, p=frequencies / frequencies.sum())
    first_topic = document_count + term_count
    members, topics = np.indices((first_topic, topic_count)).reshape(2, -1)
    citing, cited = rng.integers(document_count, size=(2, 2 * document_count))
    first = np.concatenate([np.arange(document_count).repeat(30), members, citing])
    second = np.concatenate([document_count + terms, first_topic + topics, cited])
    return _build_symmetric_graph(first, second, first_topic + topic_count, device)


def generate_uniform_graph(node_count: int, degree: int, device: torch.device = CPU) -> SparseGraph:
    """About `degree` links into each node, from uniformly random sources."""
    first, second = np.random.default_rng(0).integers(
        node_count, size=(2, node_count * degree // 2)
    )
    return _build_symmetric_graph(first, second, node_count, device)


def load_geat_network(directory: Path) -> SparseGraph:
    """The network that GEAT trains on for the collection in `directory`, in GEAT's link order."""
    from textlinks_nb.data.corpus import make_corpus
    from textlinks_nb.experiments.data.collections import load_collection
    from textlinks_nb.methods.geat import GeatLda

    collection = load_collection(directory)
    corpus = make_corpus(collection.documents, collection.links)
    inputs = GeatLda().prepare_corpus(corpus, collection.class_count, CPU, seed=0).inputs
    graph: SparseGraph = inputs.hidden_graph.graph
    return graph


def load_citation_graph(directory: Path) -> SparseGraph:
    """The links of the collection in `directory`, in both directions."""
    from textlinks_nb.experiments.data.collections import load_collection

    collection = load_collection(directory)
    if collection.links is None:
        raise ValueError(f"{directory} has no links")
    sources, targets = collection.links.T
    return _build_symmetric_graph(sources, targets, len(collection.classes), CPU)


@dataclass(frozen=True)
class GraphCase:
    """A graph, and the pairs of a head count and a head width to run on it."""

    family: str
    name: str
    graph: SparseGraph
    shapes: list[tuple[int, int]]


def iterate_cases(data_directory: Path | None, device: torch.device) -> Iterator[GraphCase]:
    """The real graphs in `data_directory`, if it is given, and then the generated graphs."""
    if data_directory:
        shapes_by_name = {
            "cora-text": [(4, 16), (1, 16), (1, 256)],
            "r8": [(4, 16), (1, 512), (3, 7)],
            "hepth": [(4, 16), (2, 50)],
            "pubmed": [(4, 16), (8, 8)],
        }
        for name, shapes in shapes_by_name.items():
            graph = load_geat_network(data_directory / name).to(device)
            yield GraphCase("document-term", name, graph, shapes)
        graph = load_citation_graph(data_directory / "pubmed").to(device)
        yield GraphCase("citation", "pubmed citations", graph, [(1, 16), (8, 8), (1, 256)])
    for document_count, term_count, shapes in (
        (100, 64, [(1, 16), (4, 16)]),
        (1000, 512, [(1, 33), (8, 64)]),
        (10_000, 512, [(1, 64), (8, 2)]),
        (220_000, 512, [(1, 64)] if device == CPU else [(1, 64), (4, 16)]),
    ):
        graph = generate_document_term_graph(document_count, term_count, device=device)
        yield GraphCase("document-term", "generated", graph, shapes)
    graph = generate_uniform_graph(100_000, degree=10, device=device)
    yield GraphCase("uniform", "uniform", graph, [(1, 64), (4, 32)])


def _map_over_heads(product: Aggregation) -> Aggregation:
    def sum_values(weights: Tensor, values: Tensor) -> Tensor:
        if weights.shape[1] == 1:
            return product(weights.squeeze(1), values.squeeze(1)).unsqueeze(1)
        heads = zip(weights.T.contiguous(), values.transpose(0, 1).contiguous(), strict=True)
        return torch.stack([product(*head) for head in heads], dim=1)

    return sum_values


def _build_scatter_sum(graph: SparseGraph, heads: int) -> Aggregation:
    from torch_geometric.utils import scatter

    sources, targets = graph.edge_index
    return lambda weights, values: scatter(
        weights[:, :, None] * values.index_select(0, sources), targets, dim_size=graph.num_targets
    )


def _build_edge_index_sum(graph: SparseGraph, heads: int) -> Aggregation:
    from torch_geometric import EdgeIndex

    size = (graph.num_sources, graph.num_targets)
    index = EdgeIndex(graph.edge_index, sparse_size=size, sort_order="col").fill_cache_()
    return _map_over_heads(lambda weights, values: index.matmul(values, weights, transpose=True))


def _build_torch_sparse_sum(graph: SparseGraph, heads: int) -> Aggregation:
    from torch_sparse import SparseTensor

    sources, targets = graph.edge_index
    size = (graph.num_targets, graph.num_sources)
    matrix = SparseTensor(row=targets, col=sources, sparse_sizes=size, is_sorted=True).fill_cache_()
    return _map_over_heads(lambda weights, values: matrix.set_value(weights, "csr") @ values)


def _build_csr_sum(graph: SparseGraph, heads: int) -> Aggregation:
    rows = graph.by_target
    size = (graph.num_targets, graph.num_sources)
    build_matrix = partial(
        torch.sparse_csr_tensor, rows.offsets, rows.neighbours, size=size, check_invariants=False
    )
    reduction = ["sum"] if graph.device == CPU else []  # a faster path, which only the CPU has
    return _map_over_heads(
        lambda weights, values: torch.sparse.mm(build_matrix(weights), values, *reduction)
    )


def _build_embedding_bag_sum(graph: SparseGraph, heads: int) -> Aggregation:
    head_indices = torch.arange(heads, device=graph.device)[:, None]
    members = (graph.by_target.neighbours * heads + head_indices).flatten()
    offsets = (graph.by_target.offsets[:-1] + graph.num_links * head_indices).flatten()
    sum_bags = partial(torch.nn.functional.embedding_bag, members, offsets=offsets, mode="sum")

    def sum_values(weights: Tensor, values: Tensor) -> Tensor:
        sums = sum_bags(values.flatten(0, 1), per_sample_weights=weights.T.flatten())
        return sums.view(heads, graph.num_targets, -1).transpose(0, 1)

    return sum_values


def select_baselines(
    graph: SparseGraph, heads: int, width: int
) -> dict[str, Callable[[SparseGraph, int], Aggregation]]:
    """The builders of the baselines that are installed and fit in memory, by name.

    The scatter allocates a links-by-width temporary, and the CSR product a dense nodes-by-nodes
    gradient. They are skipped where that exceeds a gigabyte, or an eighth of a GPU's memory.
    `EdgeIndex` delegates to torch-sparse if it is installed, and otherwise to the scatter.
    """
    is_gpu = graph.device.type == "cuda"
    max_bytes = torch.cuda.get_device_properties(graph.device).total_memory / 8 if is_gpu else 2**30
    can_scatter = FLOAT32_BYTES * graph.num_links * heads * width < max_bytes
    can_densify = FLOAT32_BYTES * graph.num_targets * graph.num_sources < max_bytes
    can_bag = not is_gpu or graph.num_links * heads < MAX_GPU_BAG_WEIGHT_COUNT
    has_torch_sparse = find_spec("torch_sparse") is not None
    candidates = [
        ("scatter", _build_scatter_sum, can_scatter),
        ("EdgeIndex", _build_edge_index_sum, has_torch_sparse or can_scatter),
        ("torch-sparse", _build_torch_sparse_sum, has_torch_sparse),
        ("CSR", _build_csr_sum, can_densify),
        ("embedding_bag", _build_embedding_bag_sum, can_bag),
    ]
    return {name: build for name, build, is_available in candidates if is_available}


def measure_min_seconds(
    function: Callable[[], object], min_seconds: float, device: torch.device = CPU
) -> float:
    """The shortest of at least two calls, repeated for `min_seconds`, waiting for a GPU's work."""

    def read_clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    return min(time_calls(function, min_count=2, min_seconds=min_seconds, clock=read_clock).samples)


def measure_peak_bytes(function: Callable[[], object], device: torch.device = CPU) -> int:
    """The maximum number of bytes of new tensors that one call of `function` holds at once."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        initial_bytes = torch.cuda.memory_allocated(device)
        function()
        return torch.cuda.max_memory_allocated(device) - initial_bytes
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in events), initial=0))


def measure_bandwidth(device: torch.device) -> float:
    """Bytes read and written per second by an in-place update of a gigabyte, on torch's threads."""
    numbers = torch.ones(2**28, device=device)
    return 2 * numbers.nbytes / measure_min_seconds(numbers.neg_, min_seconds=1, device=device)


def count_unavoidable_bytes(graph: SparseGraph, heads: int, width: int) -> int:
    """Indices and logits read in both passes, five node tensors, and the logits' gradient."""
    number_count = graph.num_links * (2 + 3 * heads) + 5 * graph.num_targets * heads * width
    return FLOAT32_BYTES * number_count


def check_agreement(name: str, actual: list[Tensor], expected: list[Tensor]) -> None:
    """Raise unless each of `actual` is within `MAX_RELATIVE_ERROR` of `expected`, in norm."""
    for result, reference in zip(actual, expected, strict=True):
        if not (result - reference).norm() <= MAX_RELATIVE_ERROR * reference.norm():
            raise RuntimeError(f"{name} disagrees with edge_attention")


class AttentionInputs:
    """Random logits, values and an output gradient for attention on a graph."""

    def __init__(self, graph: SparseGraph, heads: int, width: int) -> None:
        torch.manual_seed(0)
        draw_normal = partial(torch.randn, device=graph.device)
        self.logits = draw_normal(graph.num_links, heads, requires_grad=True)
        self.values = draw_normal(graph.num_sources, heads, width, requires_grad=True)
        self.output_gradient = draw_normal(graph.num_targets, heads, width)

    def run_passes(self, attend: Aggregation, logits: Tensor | None = None) -> list[Tensor]:
        """The output of `attend`, and its gradients for the logits and for the values."""
        logits = self.logits if logits is None else logits
        output = attend(logits, self.values)
        gradients = torch.autograd.grad(output, (logits, self.values), self.output_gradient)
        return [output.detach(), *gradients]


def _select_faster_softmax(
    graph: SparseGraph, logits: Tensor, min_seconds: float
) -> Callable[[Tensor], Tensor]:
    from torch_geometric.utils import softmax

    def time_softmax(path: Callable[[Tensor], Tensor]) -> float:
        return measure_min_seconds(
            lambda: torch.autograd.grad(path(logits), logits, logits), min_seconds, graph.device
        )

    by_offsets = partial(softmax, ptr=graph.by_target.offsets.long())
    by_index = partial(softmax, index=graph.edge_index[1], num_nodes=graph.num_targets)
    return min(by_offsets, by_index, key=time_softmax)


@dataclass(frozen=True)
class Measurement:
    """The cost of one implementation's forward and backward pass."""

    name: str
    seconds: float
    peak_bytes: int


def measure_graph(
    graph: SparseGraph, heads: int, width: int, min_seconds: float = 0.5
) -> Iterator[Measurement]:
    """Measure each implementation on `graph`. A baseline that fails on a GPU is skipped."""
    sources, targets = graph.edge_index
    order = (targets * graph.num_sources + sources).argsort()
    sorted_graph = SparseGraph.from_edge_index(
        graph.edge_index[:, order], graph.num_sources, graph.num_targets
    )
    inputs = AttentionInputs(sorted_graph, heads, width)

    def measure_passes(name: str, run_passes: Callable[[], object]) -> Measurement:
        seconds = measure_min_seconds(run_passes, min_seconds, graph.device)
        return Measurement(name, seconds, measure_peak_bytes(run_passes, graph.device))

    run_passes = partial(inputs.run_passes, partial(edge_attention, sorted_graph))
    expected = run_passes()
    yield measure_passes(SORTED_KERNEL, run_passes)
    if len(graph.by_target.links):
        unsorted_logits = inputs.logits.detach()[order.argsort()].requires_grad_()
        run_passes = partial(inputs.run_passes, partial(edge_attention, graph), unsorted_logits)
        output, logit_gradient, value_gradient = run_passes()
        check_agreement(UNSORTED_KERNEL, [output, logit_gradient[order], value_gradient], expected)
        yield measure_passes(UNSORTED_KERNEL, run_passes)

    softmax = _select_faster_softmax(sorted_graph, inputs.logits, min_seconds / 4)

    def prepend_softmax(sum_values: Aggregation) -> Aggregation:
        return lambda logits, values: sum_values(softmax(logits), values)

    for name, build_sum in select_baselines(sorted_graph, heads, width).items():
        try:
            run_passes = partial(inputs.run_passes, prepend_softmax(build_sum(sorted_graph, heads)))
            actual = run_passes()
        except RuntimeError as error:
            if graph.device == CPU:
                raise
            warnings.warn(f"{name} is skipped: {str(error)[:200]}", RuntimeWarning, stacklevel=2)
            continue
        check_agreement(name, actual, expected)
        yield measure_passes(name, run_passes)


def measure_kernels(device: torch.device, data_directory: Path | None = None) -> Iterator[Row]:
    """One row for each case and implementation."""
    bandwidth = measure_bandwidth(device)
    print(f"{device}, {torch.get_num_threads()} threads, bandwidth {bandwidth / 1e9:.1f} GB/s")
    for case in iterate_cases(data_directory, device):
        for heads, width in case.shapes:
            case_values = (case.family, case.name, case.graph.num_links, heads, width)
            byte_count = count_unavoidable_bytes(case.graph, heads, width)
            for measurement in measure_graph(case.graph, heads, width):
                yield dict(zip(CASE_COLUMNS, case_values, strict=True)) | {
                    "contender": measurement.name,
                    "ms": round(1e3 * measurement.seconds, 3),
                    "peak_mb": round(measurement.peak_bytes / 1e6, 2),
                    "bandwidth_share": round(byte_count / measurement.seconds / bandwidth, 4),
                }


def summarize_cases(results: "pd.DataFrame") -> "pd.DataFrame":
    """`edge_attention` beside the fastest baseline, with one row for each case in `results`."""
    import pandas as pd

    rows = []
    for case, runs in results.set_index("contender").groupby(CASE_COLUMNS, sort=False):
        kernel = runs.loc[SORTED_KERNEL]
        baselines = runs.drop([SORTED_KERNEL, UNSORTED_KERNEL], errors="ignore")
        fastest = baselines.loc[baselines["ms"].idxmin()]
        figures = {
            "ms": kernel["ms"],
            "unsorted ms": runs["ms"].get(UNSORTED_KERNEL),
            "fastest baseline": fastest.name,
            "baseline ms": fastest["ms"],
            "speed-up": fastest["ms"] / kernel["ms"],
            "MB": kernel["peak_mb"],
            "baseline MB": fastest["peak_mb"],
            "bandwidth %": 100 * kernel["bandwidth_share"],
        }
        rows.append(dict(zip(CASE_COLUMNS, case, strict=True)) | figures)
    return pd.DataFrame(rows)


def summarize_families(summary: "pd.DataFrame") -> "pd.DataFrame":
    """The geometric mean and the minimum of the speed-ups in each family of graphs."""
    speed_ups = summary.groupby("family", sort=False)["speed-up"]
    return speed_ups.agg(cases="size", geometric_mean=geometric_mean, minimum="min").round(1)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument(
        "--data", type=Path, help="a directory with cora-text, r8, hepth and pubmed"
    )
    parser.add_argument("--device", type=torch.device, default=CPU, help="cpu or cuda")
    arguments = parser.parse_args()
    if not find_spec("torch_geometric"):
        parser.error("the baselines need PyG: pip install torch-geometric")
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs every start and stop
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    write_rows(measure_kernels(arguments.device, arguments.data), arguments.output)
    if find_spec("pandas"):
        import pandas as pd

        summary = summarize_cases(pd.read_csv(arguments.output))
        print(summary.round(1).to_string(index=False), summarize_families(summary), sep="\n\n")


if __name__ == "__main__":
    main()
