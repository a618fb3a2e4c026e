"""GEAT and NC-HGAT written with PyG's `MessagePassing`: a test oracle and a speed baseline.

Each class wraps one of this package's models and shares its parameters, so the two must agree in
their outputs and gradients. They are not slow on purpose: TF-IDF stays sparse, the last layer
computes documents only, and Âᵏ is never built. `Any` stands for PyG's types and for torch
submodules, which are untyped.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter, softmax

from textlinks_nb.data.corpus import Corpus
from textlinks_nb.experiments.baselines.pyg_patch import patch_pyg
from textlinks_nb.methods.geat import GeatInputs, GeatLda
from textlinks_nb.methods.graph_inputs import BipartiteGraph, GraphInputs
from textlinks_nb.methods.hgat import HgatInputs, NcHgatMethod, TypedGraph
from textlinks_nb.nn.contrastive import compute_contrastive_loss
from textlinks_nb.nn.layers import LOGIT_SCALE, DocumentProjection, ModelOutput
from textlinks_nb.ops.sparse_matrix import SparseMatrix

NEGATIVE_SLOPE = 0.2

patch_pyg()


class _Attention(MessagePassing):
    def forward(self, x: Tensor, edge_index: Tensor, logits: Tensor, target_count: int) -> Any:
        return self.propagate(edge_index, x=(x, None), logits=logits, size=(len(x), target_count))

    def message(self, x_j: Tensor, logits: Tensor, index: Tensor, size_i: int) -> Any:
        return softmax(logits, index, num_nodes=size_i).unsqueeze(-1) * x_j


def _convert_to_coo(matrix: SparseMatrix) -> Tensor:
    graph = matrix.graph
    shape = (graph.num_targets, graph.num_sources)
    indices = graph.edge_index.flip(0)
    return torch.sparse_coo_tensor(
        indices, matrix.values[:, 0], shape, check_invariants=True
    ).coalesce()


def _project_tfidf(layer: DocumentProjection, tfidf: Tensor) -> Any:
    values = F.dropout(tfidf.values(), layer.dropout_rate, layer.training)
    dropped = torch.sparse_coo_tensor(
        tfidf.indices(), values, tfidf.shape, is_coalesced=True, check_invariants=False
    )
    return torch.sparse.mm(dropped, layer.words) + layer.bias


@dataclass(frozen=True)
class _LayerGraph[Graph: BipartiteGraph]:
    graph: Graph
    edge_index: Tensor
    edge_type: Tensor


def _convert_geat_graph(graph: BipartiteGraph, relations: list[str]) -> _LayerGraph[BipartiteGraph]:
    edge_types = [
        torch.full((links.matrix.nnz,), relations.index(links.relation))
        for links in graph.network.link_sets
    ]
    return _LayerGraph(
        graph, torch.from_numpy(graph.network.build_edge_index()), torch.cat(edge_types)
    )


def _convert_hgat_graph(graph: TypedGraph) -> _LayerGraph[TypedGraph]:
    index = graph.relation_index
    edge_type = index.graph.edge_index[1] % index.has_relation.shape[1]
    return _LayerGraph(graph, torch.from_numpy(graph.network.build_edge_index()), edge_type)


class PlainGeat(nn.Module):
    """The `GeatModel` `model`, for these `inputs` only."""

    def __init__(self, model: Any, inputs: GeatInputs) -> None:
        super().__init__()
        self.model = model
        self.attention = _Attention(node_dim=0)
        self.tfidf = _convert_to_coo(inputs.tfidf)
        graphs = [inputs.hidden_graph] * (len(model.layers) - 1) + [inputs.output_graph]
        self.graphs = [_convert_geat_graph(graph, model.relations) for graph in graphs]

    def forward(self, inputs: GeatInputs) -> ModelOutput:
        model = self.model
        weights = model.compute_link_weights(inputs, model.compute_topics(inputs))
        documents = _project_tfidf(model.documents, self.tfidf)
        x = torch.cat([documents, model.topic_nodes, model.term_nodes])
        for layer, edges in zip(model.layers, self.graphs, strict=True):
            edge_weight = torch.cat(
                [weights[links.relation] for links in edges.graph.network.link_sets]
            )
            one_hot = F.one_hot(edges.edge_type, len(model.relations)).float()  # Eq. 12
            logits = LOGIT_SCALE * (
                (one_hot * edge_weight[:, None]) @ layer.slope + one_hot @ layer.offset
            )
            x = F.dropout(x, model.dropout_rate, self.training)
            target_count = edges.graph.target_count
            values = x.view(len(x), layer.heads, -1)
            aggregated = self.attention(values, edges.edge_index, logits, target_count)
            x = x[:target_count] + layer.mix(aggregated.flatten(1)).relu()
        return ModelOutput(model.classify(F.dropout(x, model.dropout_rate, self.training)), [])


class PlainNcHgat(nn.Module):
    """`wrapper`, a `ContrastiveModel` around an `HgatModel`, for these `inputs` only."""

    def __init__(self, wrapper: Any, inputs: HgatInputs) -> None:
        super().__init__()
        assert inputs.node_features is not None
        self.wrapper = wrapper
        self.attention = _Attention(node_dim=0)
        self.node_features = inputs.node_features
        self.tfidf = _convert_to_coo(inputs.tfidf)
        self.mentions = _convert_to_coo(inputs.node_features.mentions)
        self.a_hat = _convert_to_coo(wrapper.a_hat)
        graphs = [inputs.hidden_graph] * (len(wrapper.model.layers) - 1) + [inputs.output_graph]
        self.graphs = [_convert_hgat_graph(graph) for graph in graphs]

    def _apply_layer(self, layer: Any, edges: _LayerGraph[TypedGraph], h: Tensor) -> Any:
        sources, targets = edges.edge_index
        edge_weight = edges.graph.edge_weight
        has_relation = edges.graph.relation_index.has_relation
        target_count, relation_count = has_relation.shape
        scores = layer.score_scale * layer.scores.weight
        mu_i, mu_j, nu_i, nu_j = scores.split([relation_count, relation_count, 1, 1])
        slots = targets * relation_count + edges.edge_type
        sums = scatter(edge_weight[:, None] * h[sources], slots, dim_size=has_relation.numel())
        sums = sums.view(target_count, relation_count, -1)
        alpha = F.leaky_relu(h[:target_count] @ mu_i.T + (sums * mu_j).sum(dim=2), NEGATIVE_SLOPE)
        alpha = alpha.masked_fill(~has_relation, -torch.inf).softmax(dim=1)
        pair_scores = (h @ nu_i.T)[targets] + (h @ nu_j.T)[sources]
        logits = F.leaky_relu(
            alpha[targets, edges.edge_type][:, None] * pair_scores, NEGATIVE_SLOPE
        )
        priors = edge_weight.log() + LOGIT_SCALE * layer.offset[edges.edge_type]
        return self.attention(h[:, None], edges.edge_index, priors[:, None] + logits, target_count)[
            :, 0
        ]

    def _compute_penalty(self, logits: Tensor) -> Any:
        wrapper = self.wrapper
        batch = torch.randperm(len(logits))[: wrapper.batch_size]
        columns = torch.zeros(len(self.a_hat), len(batch))
        columns[batch, torch.arange(len(batch))] = 1
        for _ in range(wrapper.hops):
            columns = torch.sparse.mm(self.a_hat, columns)
        z = wrapper.mlp(wrapper.compute_vectors(ModelOutput(logits, []))[batch])
        return wrapper.weight * compute_contrastive_loss(z, columns[batch], wrapper.temperature)

    def forward(self, inputs: HgatInputs) -> ModelOutput:
        model = self.wrapper.model
        documents = _project_tfidf(model.documents, self.tfidf)
        entities = torch.sparse.mm(self.mentions, _project_tfidf(model.entities, self.tfidf))
        entities = entities + self.node_features.descriptions @ model.entities.features
        blocks = [documents, model.topics(self.node_features.beta), entities]
        for depth, layer in enumerate(model.layers):
            x = self._apply_layer(layer, self.graphs[depth], torch.cat(blocks))
            if depth < len(model.project):
                hidden = F.dropout(x.relu(), model.dropout_rate, self.training)
                parts = hidden.split([len(block) for block in blocks])
                blocks = [
                    project(part) for project, part in zip(model.project[depth], parts, strict=True)
                ]
        return ModelOutput(x, [], self._compute_penalty(x))


@dataclass(frozen=True)
class ModelPair:
    """This package's model, the plain PyG one on the same parameters, and their inputs."""

    fused: nn.Module
    plain: nn.Module
    inputs: GraphInputs


def build_model_pair(method: GeatLda | NcHgatMethod, corpus: Corpus, class_count: int) -> ModelPair:
    """Both untrained implementations of `method`'s model for `corpus`, on the CPU."""
    prepared = method.prepare_corpus(corpus, class_count, torch.device("cpu"), seed=0)
    inputs = prepared.inputs
    model = method.add_contrastive_loss(prepared.featurizer.build_model(), inputs)
    if isinstance(inputs, GeatInputs):
        return ModelPair(model, PlainGeat(model, inputs), inputs)
    return ModelPair(model, PlainNcHgat(model, inputs), inputs)
