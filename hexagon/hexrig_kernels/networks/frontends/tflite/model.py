"""Any TensorFlow Lite model as a workload."""

from pathlib import Path

from hexrig_kernels.networks.binding import Model
from hexrig_kernels.networks.frontends.onnx.files import CONVERTED_OPSET, OnnxFile
from hexrig_kernels.networks.frontends.onnx.model import as_model
from hexrig_kernels.networks.frontends.tflite.files import read_file
from hexrig_kernels.networks.frontends.tflite.translation import translate
from hexrig_kernels.networks.workload import model_format


def read_model(path: Path) -> Model:
    """Read a .tflite file."""
    return as_model(OnnxFile(path.name, translate(read_file(path)), CONVERTED_OPSET))


tflite_model = model_format(read_model)
