"""Checkpoints, and export to ONNX."""

from minigrad.io.checkpoints import load, save
from minigrad.io.onnx import export_onnx
