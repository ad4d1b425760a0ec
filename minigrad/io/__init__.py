"""Checkpoints, and export to ONNX."""

from minigrad.io.checkpoints import load, save
from minigrad.io.export import export_onnx
