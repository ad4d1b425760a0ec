"""Ways to see a model: pictures of its graph, its backward pass in steps, and its faults.

reading/ copies a graph, drawing/ makes a picture of the copy, and explaining/ takes a backward
pass through it. diagnosing/ and plots.py stand apart from those three.
"""

from minigrad.viz.diagnosing import diagnose
from minigrad.viz.drawing import Picture, draw
from minigrad.viz.explaining import Explanation, explain
