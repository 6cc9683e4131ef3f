"""ONNX files of standard operators: a graph builder, and the point models written in it."""
