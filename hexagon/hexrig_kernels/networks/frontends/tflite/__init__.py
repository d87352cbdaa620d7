"""TensorFlow Lite files. They are translated to ONNX, whose importer does the rest."""
