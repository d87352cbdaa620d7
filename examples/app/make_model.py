"""Writes the app's network, which tells whether stripes stand or lie, and images to calibrate it on."""

import numpy as np
import onnx
from onnx import numpy_helper

HEIGHT, WIDTH = 32, 128

model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["": 18]>
    stripes (float[N, 1, {HEIGHT}, {WIDTH}] image) => (float[N, 2] scores) {{
        slopes = Conv (image, sobel)
        edges = Relu (slopes)
        means = GlobalAveragePool (edges)
        flat = Flatten (means)
        scores = Softmax (flat)
    }}""")
across = np.outer([1, 2, 1], [-1, 0, 1])
model.graph.initializer.append(numpy_helper.from_array(np.float32([[across], [across.T]]) * 2, "sobel"))
onnx.save(model, "stripes.onnx")

y, x = np.mgrid[:HEIGHT, :WIDTH]
images = [[axis // width % 2] for axis in (x, y) for width in (2, 4, 8)]
np.save("stripes.npy", np.float32(images))
