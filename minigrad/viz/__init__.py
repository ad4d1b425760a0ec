"""Ways to see a model: pictures of its graph, its backward pass in steps, and its faults."""

from minigrad.viz.diagnose import diagnose
from minigrad.viz.drawing import draw
from minigrad.viz.explanation import Explanation, explain
from minigrad.viz.picture import Picture
