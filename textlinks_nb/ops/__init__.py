"""Attention and sums over the links of a sparse graph, with fused kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from textlinks_nb.ops.attention import edge_attention, edge_dot, edge_softmax, edge_sum
    from textlinks_nb.ops.graph import SparseGraph, to_scipy

__all__ = ["SparseGraph", "edge_attention", "edge_dot", "edge_softmax", "edge_sum", "to_scipy"]


def __getattr__(name: str) -> Any:
    """Import these, and torch with them, only on first use: the default model needs neither."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "attention" if name.startswith("edge_") else "graph"
    return getattr(import_module(f"{__name__}.{module}"), name)
