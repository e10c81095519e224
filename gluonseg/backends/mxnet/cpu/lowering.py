"""Lowering of a graph, for one input size, to the operators that are fastest on a CPU."""

import math
from functools import partial
from typing import Any

import mxnet as mx
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu import attention, convolution, matrices
from gluonseg.backends.mxnet.cpu.arrays import ConstantPool, ParameterStore
from gluonseg.backends.mxnet.cpu.constant_folding import fold_node
from gluonseg.backends.mxnet.cpu.fusion import ConvolutionOutput, build_hard_sigmoid
from gluonseg.backends.mxnet.cpu.squeeze_excitation import build_blocked_average, build_blocked_scaling
from gluonseg.backends.mxnet.cpu.value import Value
from gluonseg.graph import VARIABLE, Node, SizedGraph, get_operator
from gluonseg.graph.patterns import get_parameter_names, is_foldable_batch_norm, is_layer_epilogue


class Lowering:
    """Builds a symbol that reads the graph's inputs, ``store`` and ``constants.arrays`` by name.

    An int8 calibration requires the same layers at every input size. For int8, ``winograd_layers`` names the
    convolutions that use Winograd's algorithm, and all other layers keep their operator and name.
    """

    def __init__(
        self,
        graph: SizedGraph,
        store: ParameterStore,
        is_training: bool = False,
        is_recording: bool = False,
        winograd_layers: set[str] | None = None,
    ) -> None:
        self.constants = ConstantPool(store.context)
        self.is_inference = not (is_training or is_recording) and store.are_all_fixed
        self._graph, self._store, self._winograd_layers = graph, store, winograd_layers
        self._is_training, self._is_recording = is_training, is_recording
        self._is_int8 = winograd_layers is not None
        self._is_float_inference = self.is_inference and not self._is_int8
        self._folded_epilogues = {
            node.source: node
            for node in graph.nodes
            if is_foldable_batch_norm(node, graph, is_training) or self._is_foldable_scale(node)
        }
        self._attention_matches = {
            node: match
            for node in graph.nodes
            if self.is_inference and (match := attention.match_self_attention(node, graph))
        }
        # Absorbed into another node's replacement. Each passes on its first input.
        self._absorbed_nodes = {
            *self._folded_epilogues.values(),
            *(node for match in self._attention_matches.values() for node in match.interior_nodes),
        }
        self._upsampling_inputs: dict[Node, Value] = {}

    def build_symbol(self) -> Symbol:
        return mx.sym.Group([value.plain for value in self._graph.traverse(self._lower_node)])

    def _lower_node(self, node: Node, inputs: list[Value]) -> list[Value]:
        if node.op == VARIABLE:
            return [Value(self._graph.get_shape(node), "plain", mx.sym.var(node.name))]
        if node in self._absorbed_nodes:
            return inputs[:1]
        if self.is_inference and (constant := fold_node(node, inputs, self._store, self.constants)):
            return [constant]
        replacement = self._find_replacement(node, inputs)
        return [replacement] if replacement else self._copy_node(node, inputs)

    def _copy_node(self, node: Node, inputs: list[Value]) -> list[Value]:
        outputs = _apply_operator(node, *(value.plain for value in inputs), name=node.name)
        return [Value(self._graph.get_shape(node, i), "plain", output) for i, output in enumerate(outputs)]

    def _find_replacement(self, node: Node, inputs: list[Value]) -> Value | None:
        if not inputs:
            return None
        x, get_shape = inputs[0], self._graph.get_shape
        match node.op:
            case _ if node in self._attention_matches:
                return self._lower_attention(node, x)
            case "Convolution":
                return self._lower_convolution(node, x)
            case "UpSampling":
                self._upsampling_inputs[node] = x
            case "FullyConnected" if self.is_inference:
                return self._lower_dense(node, x)
            case "BatchNorm" if self._is_training and x.layout == "rows":
                operands = [x.to_blocked_layout(self.constants), *inputs[1:]]
                return Value(x.shape, "plain", _apply_operator(node, *(value.plain for value in operands)))
            case "Activation" | "LeakyReLU" | "elemwise_add" if fused := self._fuse_epilogue(node, inputs):
                return fused
            case "Pooling" if (
                self._is_recording and not self._is_training and node.get("pool_type", "max") == "max"
            ):
                # oneDNN saves the argmax only in training mode, and otherwise returns a random gradient.
                pooled = _apply_operator(node, x.plain.transpose((0, 2, 3, 1)), layout="NHWC")
                return Value(get_shape(node), "plain", pooled.transpose((0, 3, 1, 2)))
            case "Pooling" if (
                not self._is_int8 and node.get("global_pool") and node.get("pool_type") == "avg"
            ):
                if self.is_inference and (average := build_blocked_average(x, self.constants)):
                    return average
                return matrices.build_global_average(x, get_shape(node), self.constants)
            case "hard_sigmoid" if self._is_float_inference:
                return build_hard_sigmoid(node, x, self.constants)
            case "broadcast_mul" if self._is_float_inference:
                return build_blocked_scaling(x, inputs[1], self.constants)
            case "broadcast_mul" if self._is_recording:
                return matrices.build_channel_scaling(x, inputs[1], self.constants)
            case "Dropout" if not self._is_training or node.get("p") == 0:
                return x
            case "Dropout" if node.get("axes") == (2, 3):
                return matrices.build_channel_dropout(x, node.get("p"), self.constants)
            case "_contrib_BilinearResize2D":
                align_corners = bool(node.get("align_corners", True))
                return matrices.build_resize(x, get_shape(node), align_corners, self.constants)
            case "slice_like" if not self._is_int8 and get_shape(node) == x.shape:
                return x
            case "slice_like" if not self._is_int8 and node.source.op == "Convolution":
                return x.crop_in_blocked_layout(get_shape(node), self.constants)
            case "batch_dot":
                return matrices.build_batch_product(node, get_shape(node), *inputs)
            case "Activation" | "elemwise_add" if all(value.layout == "rows" for value in inputs):
                return Value(x.shape, "rows", _apply_operator(node, *(value.rows for value in inputs)))
            case "softmax" | "_mul_scalar" if x.layout == "matrices" and node.get("axis", -1) == -1:
                return Value(x.shape, "matrices", [_apply_operator(node, matrix) for matrix in x.matrices])
            case "Reshape" | "transpose" if self._is_float_inference:
                return matrices.build_head_permutation(node, x, self._copy_node(node, inputs)[0])
        return None

    def _is_foldable_scale(self, node: Node) -> bool:
        """Return whether ``node`` multiplies a dense layer's output by a scalar or a per-channel factor."""
        return (
            node.op in ("_mul_scalar", "broadcast_mul")
            and self.is_inference
            and is_layer_epilogue(node, self._graph, "FullyConnected")
            and all(
                self._graph.get_shape(*edge) == (node.source.get("num_hidden"),) for edge in node.inputs[1:]
            )
        )

    def _fuse_epilogue(self, node: Node, inputs: list[Value]) -> Value | None:
        for index, x in enumerate(inputs):
            if (
                self.is_inference
                and isinstance(x, ConvolutionOutput)
                and self._graph.get_sole_consumer(node.inputs[index].node)
                and x.can_fuse(node)
            ):
                return x.fuse(node, *inputs[:index], *inputs[index + 1 :])
        return None

    def _lower_attention(self, node: Node, tokens: Value) -> Value:
        match = self._attention_matches[node]
        arrays = self._store.derive_arrays(
            f"{node.name}_heads",
            partial(attention.interleave_projections, match),
            get_parameter_names(*match.projections) or (),
        )
        return attention.build_self_attention(node, tokens, match, arrays)

    def _lower_dense(self, node: Node, x: Value) -> Value | None:
        scaling, shape = self._folded_epilogues.get(node), self._graph.get_shape(node)
        names = get_parameter_names(node, scaling) if scaling else get_parameter_names(node)
        as_convolution = not self._is_int8 and matrices.is_convolution_profitable(node, x, self._graph)
        if names is None or not (scaling or as_convolution):
            return None

        def transform_parameters(F: Any, *arrays: Any) -> list[Any]:
            weight, *bias = matrices.fold_scale(scaling, *arrays) if scaling else arrays
            return [weight.reshape((0, 0, 1, 1)) if as_convolution else weight, *bias]

        arrays = self._store.derive_arrays(
            f"{node.name}_dense{as_convolution:d}", transform_parameters, names
        )
        if as_convolution:
            return matrices.build_dense_convolution(x, shape, arrays)
        return Value(shape, "plain", _apply_operator(node, x.plain, *arrays, name=node.name))

    def _lower_convolution(self, node: Node, x: Value) -> Value | None:
        norm = self._folded_epilogues.get(node)
        if (names := get_parameter_names(node, norm) if norm else get_parameter_names(node)) is None:
            return None
        algorithm = self._create_algorithm(node, x)

        def transform_parameters(F: Any, weight: Any, *bias: Any) -> list[Any]:
            if norm:
                *own_bias, gamma, beta, mean, variance = bias
                scale = gamma / F.sqrt(F.stop_gradient(variance) + norm.get("eps", 1e-3))
                if F is mx.sym:
                    shape = self._graph.get_shape(*node.inputs[1])
                    weight = matrices.scale_slices(weight, scale, shape, math.prod(shape[1:]), self.constants)
                else:
                    weight = F.broadcast_mul(weight, scale.reshape((-1, 1, 1, 1)))
                bias = (beta + (sum(own_bias) - F.stop_gradient(mean)) * scale,)
            return algorithm.transform_parameters(F, weight, *bias)

        key = f"{node.name}_{type(algorithm).__name__}{bool(norm):d}"
        return algorithm.build(self._store.derive_arrays(key, transform_parameters, names))

    def _create_algorithm(self, node: Node, x: Value) -> convolution.DirectConvolution:
        algorithm: type[convolution.DirectConvolution]
        if not self._is_training and convolution.FlattenedConvolution.is_required(node, x.shape):
            algorithm = convolution.FlattenedConvolution
        elif self._winograd_layers and node.name in self._winograd_layers:
            algorithm = convolution.DequantizedWinogradConvolution
        elif self._is_int8:
            algorithm = convolution.NamedConvolution
        elif node not in self._folded_epilogues and (
            subpixel := convolution.select_subpixel_algorithm(node, x.shape)
        ):
            algorithm, x = subpixel, self._upsampling_inputs[node.source]
        else:
            algorithm = convolution.select_algorithm(node, x.shape, self.is_inference)
        return algorithm(node, x, self._graph.get_shape(node), self.constants)


def _apply_operator(node: Node, *inputs: Symbol, **overrides: Any) -> Symbol:
    return get_operator(mx.sym, node.op)(*inputs, **{**node.attrs, **overrides})
