"""Every node of the shipped model has a CUDA kernel."""

import onnx
import pytest

# From ONNX Runtime's docs/OperatorKernels.md (CUDA, commit 008eeb9), at opset 17. Of the types
# that it lists, these are the ones that we use. Look an operator up there before adding it.
# HardSwish is later than that list: its kernel is in the CUDA provider of release 1.32.
OPSET = 17
FLOAT, INT, BOTH = {"float"}, {"int64"}, {"float", "int64"}
ON_FLOATS = """AveragePool Conv Gemm GlobalAveragePool HardSwish LSTM Log MatMul MaxPool Neg
Reciprocal ReduceMax ReduceMean ReduceSum Relu Sigmoid Softmax Sqrt Tanh"""
ON_BOTH = "Add Concat Div Flatten Mul Reshape Split Squeeze Sub Transpose Unsqueeze"
KERNELS = {name: {"T": FLOAT} for name in ON_FLOATS.split()}
KERNELS |= {name: {"T": BOTH} for name in ON_BOTH.split()}
KERNELS |= {
    "Cast": {"T1": BOTH | {"float16"}, "T2": BOTH},
    "ConstantOfShape": {"T1": INT, "T2": BOTH},
    "Gather": {"T": BOTH, "Tind": INT},
    "Shape": {"T": BOTH, "T1": INT},
    "Slice": {"T": BOTH, "Tind": INT},
}


@pytest.mark.parametrize("part", ["encoder", "head"])
def test_each_operator_and_type_has_a_kernel(part, model):
    proto = onnx.shape_inference.infer_shapes(onnx.load_from_string(getattr(model.file, part)))
    graph, (opset,) = proto.graph, proto.opset_import
    assert opset.version == OPSET
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {x.name: x.type.tensor_type.elem_type for x in values}
    types |= {x.name: x.data_type for x in graph.initializer}
    nodes = [node for node in graph.node if node.op_type != "Constant"]  # these become weights
    assert len(nodes) > 10
    for node in nodes:
        schema = onnx.defs.get_schema(node.op_type, opset.version, node.domain)
        pairs = [*zip(node.input, schema.inputs, strict=False), (node.output[0], schema.outputs[0])]
        for name, formal in pairs:
            if name and not formal.type_str.startswith("tensor("):  # else the type is fixed
                used = onnx.TensorProto.DataType.Name(types[name]).lower()
                assert used in KERNELS[node.op_type][formal.type_str], node.name
