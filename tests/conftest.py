import os

import pytest

import minigrad as mg

os.environ["MPLBACKEND"] = "agg"  # no test, page or example opens a window


@pytest.fixture(autouse=True)
def seeded():
    mg.seed(0)


@pytest.fixture(scope="session")
def torch():
    """PyTorch as an oracle, on one thread so that parallel tests do not fight over cores."""
    import torch

    torch.set_num_threads(1)
    return torch
