"""An ONNX network, evaluated on many rows at once whatever shape its exporter fixed."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import onnxruntime

from reachlearn.arrays import Array, in_blocks
from reachlearn.config.files import Files
from reachlearn.errors import InputError, KeyPath
from reachlearn.systems.random_operators import find_random_operator

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_ROWS = 512  # keeps the activations in cache
_VERSIONS_BACK = 8
_SAFE_IR_VERSION = 10  # every runtime that we allow reads this one


class Network:
    def __init__(self, files: Files, name: str, path: KeyPath) -> None:
        self.name, self.path = name, path
        try:
            model, self._single = _opened(onnx.load(files.path(name), format="protobuf"))
        except Exception as error:  # protobuf and the runtime each raise classes of their own
            raise InputError(f"cannot load '{name}' as an ONNX network: {str(error).strip()[:300]}", path) from None
        if operator := find_random_operator(model):
            raise InputError(
                f"'{name}' draws random numbers ({operator}), which no seed controls; export the deterministic "
                "network in evaluation mode, and model randomness with 'noise' or 'parameters'",
                path,
            )
        entries = self._single.get_inputs()
        if len(entries) != 1 or entries[0].type not in _TYPES:
            found = ", ".join(f"{entry.name}: {entry.type}" for entry in entries)
            raise InputError(f"'{name}' must take one tensor of floats, but takes ({found})", path)
        self._entry, self._type = entries[0].name, _TYPES[entries[0].type]
        shape = entries[0].shape
        fixed = [isinstance(size, int) and size > 0 for size in shape]
        if not shape or not any(fixed[1:] or fixed) or not fixed[-1]:
            raise InputError(f"'{name}' does not say how many inputs it takes (its shape is {shape})", path)
        self._shape = [size if known else 1 for size, known in zip(shape, fixed)]
        probe = np.random.default_rng(0).normal(size=(5, math.prod(self._shape)))
        try:
            expected = self._by_rows(probe)
        except Exception as error:
            raise InputError(f"the graph of '{name}' cannot be evaluated: {str(error)[:300]}", path) from None
        # A first axis above one is the size of the exporter's example batch, if its rows prove to be independent.
        rows = self._shape[0] if len(shape) > 1 else 1
        self._batched = self._try_batches(model, probe, expected, rows)
        rows = 1 if self._batched is None else rows
        self.inputs, self.outputs = probe.shape[1] // rows, expected.shape[1] // rows

    def expect(self, count: int, given_by: str, cure: str = "") -> None:
        if count != self.inputs:
            raise InputError(f"the network takes {self.inputs} inputs, and {given_by} {count}{cure}", self.path)

    def __call__(self, rows: Array) -> Array:
        if self._batched is None:
            outputs = self._by_rows(rows)
        else:
            outputs = in_blocks(lambda block: self._at_once(self._batched, block), rows, _ROWS)
        outputs[np.isnan(rows).any(1)] = np.nan  # operators such as ArgMax and Greater turn NaN into a number
        return outputs

    def _by_rows(self, rows: Array) -> Array:
        feeds = ({self._entry: row.reshape(self._shape)} for row in np.ascontiguousarray(rows, self._type))
        return np.array([np.ravel(self._single.run(None, feed)[0]) for feed in feeds], float)

    def _at_once(self, session: Any, rows: Array) -> Array:
        feed: Array = np.ascontiguousarray(rows, self._type).reshape(len(rows), *(self._shape[1:] or self._shape))
        return session.run(None, {self._entry: feed})[0].reshape(len(rows), -1).astype(float)

    def _try_batches(self, model: Any, probe: Array, expected: Array, rows: int) -> Any:
        """A session for any number of rows, or None if freeing the first axis changes the answers."""
        try:
            probe, expected = probe.reshape(len(probe) * rows, -1), expected.reshape(len(probe) * rows, -1)
            _free_first_axis(model, self._entry, rows)
            session = _session(model)
            tolerance = 1e-4 * np.abs(expected).max(0, initial=0) + 1e-12
            agree = all(
                np.allclose(self._at_once(session, probe[:n]).reshape(expected[:n].shape), expected[:n], 0, tolerance)
                for n in (1, 3, 5)
            )
        except Exception:
            return None
        return session if agree else None


def _opened(model: Any) -> tuple[Any, Any]:
    """The model and its session. Exporters can be a few versions ahead of the runtime, so older forms are tried."""
    try:
        return model, _session(model)
    except Exception:
        newest = max((item.version for item in model.opset_import if item.domain in ("", "ai.onnx")), default=0)
        for version in range(newest, max(newest - _VERSIONS_BACK, 0), -1):
            with suppress(Exception):
                older = onnx.version_converter.convert_version(model, version)
                older.ir_version = min(older.ir_version, _SAFE_IR_VERSION)
                return older, _session(older)
        raise


def _session(model: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _free_first_axis(model: Any, entry: str, rows: int) -> None:
    graph = model.graph
    known = onnx.shape_inference.infer_shapes(model).graph
    shapes = {item.name: item.type.tensor_type.shape.dim for item in [*known.value_info, *known.output]}
    for index, node in enumerate(graph.node):
        target = [size.dim_value or 1 for size in shapes.get(node.output[0], [])]
        if node.op_type == "Reshape" and target[:1] == [rows] and len(target) > 1:
            node.input[1] = name = f"batched_shape_{index}"
            graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1, *target[1:]], np.int64), name))
            if model.ir_version < 4:  # which requires weights to be listed as inputs too
                graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [len(target)]))
    sizes = next(item for item in graph.input if item.name == entry).type.tensor_type.shape.dim
    if len(sizes) == 1:
        sizes.add().dim_value = sizes[0].dim_value
    sizes[0].dim_param = "batch"
    for item in graph.output:
        item.type.tensor_type.ClearField("shape")
    del graph.value_info[:]
