"""Writes small .tflite files directly, with no training framework."""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils


class GraphBuilder:
    """Tensors are their indices in the current subgraph."""

    def __init__(self) -> None:
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.model.signatureDefs = []
        self.begin_subgraph()

    def begin_subgraph(self) -> None:
        self.subgraph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.subgraph)

    def shape(self, tensor: int) -> list[int]:
        return list(self.subgraph.tensors[tensor].shape)

    def tensor(self, shape, dtype="float32", name=None, quantization=None, variable=False) -> int:
        """An axis of -1 is open."""
        tensor = schema.TensorT(
            name=name or f"t{len(self.model.subgraphs)}_{len(self.subgraph.tensors)}",
            shape=[abs(length) for length in shape],
            shapeSignature=list(shape) if -1 in shape else None,
            type=getattr(schema.TensorType, dtype.upper()),
            isVariable=variable,
        )
        if quantization:
            tensor.quantization = schema.QuantizationParametersT(scale=[quantization[0]], zeroPoint=[quantization[1]])
        self.subgraph.tensors.append(tensor)
        return len(self.subgraph.tensors) - 1

    def input(self, shape, dtype="float32", name=None, quantization=None) -> int:
        self.subgraph.inputs.append(self.tensor(shape, dtype, name, quantization))
        return self.subgraph.inputs[-1]

    def constant(self, values, dtype="float32") -> int:
        values = np.asarray(values, dtype)
        tensor = self.tensor(values.shape, dtype)
        self.subgraph.tensors[tensor].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return tensor

    def operator(self, name, inputs, outputs, options=None, custom_options=None) -> None:
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        known = [(each.builtinCode, each.customCode) for each in self.model.operatorCodes]
        if (code, custom) not in known:
            known.append((code, custom))
            self.model.operatorCodes.append(
                schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=custom)
            )
        operator = schema.OperatorT(opcodeIndex=known.index((code, custom)), inputs=inputs, outputs=outputs)
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        if custom_options:
            operator.customOptions = list(custom_options)
        self.subgraph.operators.append(operator)

    def apply(self, name, inputs, shape, options=None, dtype="float32", quantization=None) -> int:
        output = self.tensor(shape, dtype, quantization=quantization)
        self.operator(name, inputs, [output], options)
        return output

    def convolve(self, source, weights, bias, stride=1, depthwise=False, relu6=True) -> int:
        """`weights` are (out, height, width, in), or (1, height, width, channels) if depthwise."""
        batch, height, width, _ = self.shape(source)
        options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1) if depthwise else schema.Conv2DOptionsT()
        options.strideH = options.strideW = stride
        options.fusedActivationFunction = schema.ActivationFunctionType.RELU6 if relu6 else 0
        inputs = [source, self.constant(weights), self.constant(bias)]
        shape = [batch, -(-height // stride), -(-width // stride), len(bias)]
        return self.apply("DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", inputs, shape, options)

    def average(self, source, axes=(1, 2)) -> int:
        shape = [length for axis, length in enumerate(self.shape(source)) if axis not in axes]
        return self.apply("MEAN", [source, self.constant(axes, "int32")], shape, schema.ReducerOptionsT())

    def dense(self, source, weights, bias) -> int:
        inputs = [source, self.constant(weights), self.constant(bias)]
        return self.apply(
            "FULLY_CONNECTED", inputs, [self.shape(source)[0], len(bias)], schema.FullyConnectedOptionsT()
        )

    def softmax(self, source) -> int:
        return self.apply("SOFTMAX", [source], self.shape(source), schema.SoftmaxOptionsT(beta=1.0))

    def finish_subgraph(self, outputs, signature=None) -> None:
        self.subgraph.outputs = list(outputs)
        if signature:
            inputs, outputs = (
                [schema.TensorMapT(name=self.subgraph.tensors[index].name, tensorIndex=index) for index in side]
                for side in (self.subgraph.inputs, self.subgraph.outputs)
            )
            self.model.signatureDefs.append(
                schema.SignatureDefT(inputs, outputs, signature, subgraphIndex=len(self.model.subgraphs) - 1)
            )

    def save(self, path: Path, outputs=None) -> Path:
        if outputs:
            self.finish_subgraph(outputs)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(self.model))
        return path
