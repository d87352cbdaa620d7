"""ONNX files. How each of ONNX's operators is read is in that operator's own file, in `ops`."""
