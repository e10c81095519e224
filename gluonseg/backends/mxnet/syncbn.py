"""BatchNorm over all devices' samples. One thread traverses the graph, so devices cannot deadlock."""

from collections.abc import Iterable, Sequence

from mxnet import autograd, nd
from mxnet.ndarray import NDArray

from gluonseg.backends.base import Parameters
from gluonseg.graph import VARIABLE, Graph, Node, get_operator

type Replicas = Sequence[NDArray]
"""One array for each device."""


def run_synchronized(
    graph: Graph, parameters: Parameters, device_inputs: Sequence[Sequence[NDArray]]
) -> list[tuple[NDArray, ...]]:
    """Return each device's training outputs for its own inputs."""
    contexts = [inputs[0].context for inputs in device_inputs]
    variables: dict[str, Replicas] = dict(
        zip(graph.input_names, zip(*device_inputs, strict=True), strict=True)
    )
    variables |= {name: [parameters[name].data(ctx) for ctx in contexts] for name in graph.parameter_names}

    def run_node(node: Node, inputs: list[Replicas]) -> Sequence[Replicas]:
        if node.op == VARIABLE:
            return [variables[node.name]]
        if node.op == "BatchNorm" and not node.get("use_global_stats", False):
            return [_run_batch_norm(node, *inputs)]
        results = []
        for device_index, ctx in enumerate(contexts):
            attrs = node.attrs if inputs else node.attrs | {"ctx": str(ctx)}
            result = get_operator(nd, node.op)(*(replicas[device_index] for replicas in inputs), **attrs)
            results.append(result if isinstance(result, list) else [result])
        return list(zip(*results, strict=True))

    return list(zip(*graph.traverse(run_node), strict=True))


def _run_batch_norm(node: Node, inputs: Replicas, *parameters: Replicas) -> list[NDArray]:
    gammas, betas, running_means, running_variances = parameters
    first = inputs[0]
    axis, momentum = node.get("axis", 1) % first.ndim, node.get("momentum", 0.9)
    shape = [-1 if index == axis else 1 for index in range(first.ndim)]
    element_count = sum(x.size for x in inputs) / first.shape[axis]

    def compute_mean(parts: Iterable[NDArray]) -> NDArray:
        sums = (part.sum(axis=axis, exclude=True).as_in_context(first.context) for part in parts)
        return nd.add_n(*sums) / element_count

    mean = compute_mean(inputs)
    centered = [x - mean.as_in_context(x.context).reshape(shape) for x in inputs]
    variance = compute_mean(x.square() for x in centered)
    inverse_std = nd.rsqrt(variance + node.get("eps", 1e-3))
    with autograd.pause():
        for replicas, value in ((running_means, mean), (running_variances, variance)):
            updated = momentum * replicas[0] + (1 - momentum) * value
            for replica in replicas:
                updated.copyto(replica)
    gains = [1] * len(inputs) if node.get("fix_gamma", True) else gammas
    return [
        x * (inverse_std.as_in_context(x.context) * gain).reshape(shape) + beta.reshape(shape)
        for x, gain, beta in zip(centered, gains, betas, strict=True)
    ]
