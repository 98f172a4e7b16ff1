"""Finds the operators of an ONNX model that draw random numbers."""

from collections.abc import Iterator, Mapping

import onnx
import onnx.inliner

_RANDOM_OPERATORS = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
_TRAINING_MODE_INDEX = {"Dropout": 2, "BitmaskDropout": 2, "BiasDropout": 4, "BitmaskBiasDropout": 4}


def find_random_operator(model: onnx.ModelProto) -> str | None:
    """Return a description of a random operator that the model's first output depends on, or None."""
    graph = (onnx.inliner.inline_local_functions(model) if model.functions else model).graph
    nodes = list(_walk_nodes(graph))
    producers = {output: node for node in nodes for output in node.output if output}
    graphs = [graph, *(subgraph for node in nodes for subgraph in _get_subgraphs(node))]
    initializers = {tensor.name: tensor for item in graphs for tensor in item.initializer}
    for node in _find_dependencies(graph):
        if node.op_type in _RANDOM_OPERATORS:
            return node.op_type
        index = _TRAINING_MODE_INDEX.get(node.op_type, len(node.input))
        if index < len(node.input) and node.input[index] and not _is_false(node.input[index], producers, initializers):
            return f"{node.op_type} in training mode"
    return None


def _get_subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [graph for item in node.attribute for graph in ([item.g] if item.HasField("g") else item.graphs)]


def _walk_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes of `graph` and of its subgraphs."""
    for node in graph.node:
        yield node
        for subgraph in _get_subgraphs(node):
            yield from _walk_nodes(subgraph)


def _find_dependencies(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes that the first output depends on, with all nodes of their subgraphs."""
    producers = {output: node for node in graph.node for output in node.output if output}
    pending = [output.name for output in graph.output[:1]]
    while pending:
        if (node := producers.pop(pending.pop(), None)) is None:
            continue
        yield node
        pending += node.input
        for subgraph in _get_subgraphs(node):  # which may read the outer graph's values by name
            pending += [output.name for output in subgraph.output]
            for nested in _walk_nodes(subgraph):
                yield nested
                pending += nested.input


def _is_false(name: str, producers: Mapping[str, onnx.NodeProto], initializers: Mapping[str, onnx.TensorProto]) -> bool:
    """Whether the value `name` is the constant false."""
    if name in initializers:
        return not onnx.numpy_helper.to_array(initializers[name]).any()
    node = producers.get(name)
    if node is not None and node.op_type in ("Identity", "Cast"):
        return _is_false(node.input[0], producers, initializers)
    is_constant = node is not None and node.op_type == "Constant" and node.attribute[0].name == "value"
    return node is not None and is_constant and not onnx.numpy_helper.to_array(node.attribute[0].t).any()
