"""Models beyond stacks of Dense layers, in minigrad and in its peers. All train with Adam."""

from functools import partial

import numpy as np

from benchmarks.jit_peers import jax_cross_entropy, jax_training
from benchmarks.networks import LEARNING_RATE

rng = np.random.default_rng(0)


def normal(*shape):
    return (rng.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)


def dense(n_in, n_out):
    return [normal(n_in, n_out), np.zeros(n_out, np.float32)]


def ours(build, batch, compiled=True):
    """`build(mg, nn)` gives the modules and the loss of a batch."""
    import minigrad as mg

    modules, loss = build(mg, mg.nn)
    optimizer = mg.optim.Adam([p for m in modules for p in m.parameters()], LEARNING_RATE)

    def step(*arrays):
        value = loss(*arrays)
        value.backward()
        optimizer.step()
        return value

    return partial(mg.jit(step) if compiled else step, *batch())


# A physics-informed network for u'' = -pi^2 sin(pi x), with u = 0 at both ends


def points():
    return (np.linspace(0, 1, 64, dtype=np.float32)[:, None],)


def our_pinn(mg, nn):
    net = nn.Sequential(nn.Dense(1, 32, "tanh"), nn.Dense(32, 32, "tanh"), nn.Dense(32, 1))
    slope = mg.grad(lambda x: (x * (1 - x) * net(x)).sum())
    curvature = mg.grad(lambda x: slope(x).sum())
    return [net], lambda x: ((curvature(x) + np.pi**2 * np.sin(np.pi * x)) ** 2).mean()


def jax_pinn():
    import jax
    import jax.numpy as jnp

    def loss(w, x):
        def u(x):
            hidden = jnp.tanh(jnp.tanh(x @ w[0] + w[1]) @ w[2] + w[3])
            return (x * (1 - x) * (hidden @ w[4] + w[5])).sum()

        curvature = jax.grad(lambda x: jax.grad(u)(x).sum())(x)
        return ((curvature + np.pi**2 * jnp.sin(np.pi * x)) ** 2).mean()

    return jax_training(loss, "Adam", dense(1, 32) + dense(32, 32) + dense(32, 1), points())


# A GRU of 32 units that classifies 16 sequences of 20 steps


def sequences():
    return normal(16, 20, 8), rng.integers(4, size=16)


def our_gru(mg, nn):
    gru, head = nn.GRU(8, 32), nn.Dense(32, 4)
    return [gru, head], lambda x, y: nn.cross_entropy(head(gru(x)[1][0]), y)


def jax_gru():
    import jax
    import jax.numpy as jnp

    def loss(w, x, y):
        def cell(h, from_input):
            (r, z, n), (hr, hz, hn) = (
                jnp.split(from_input, 3, -1),
                jnp.split(h @ w[2] + w[3], 3, -1),
            )
            new = jnp.tanh(n + jax.nn.sigmoid(r + hr) * hn)
            return new + jax.nn.sigmoid(z + hz) * (h - new), None

        h, _ = jax.lax.scan(cell, jnp.zeros((len(x), 32)), x.swapaxes(0, 1) @ w[0] + w[1])
        return jax_cross_entropy(h @ w[4] + w[5], y)

    return jax_training(loss, "Adam", dense(8, 96) + dense(32, 96) + dense(32, 4), sequences())


# A causal transformer of two blocks

VOCABULARY, WIDTH, HEADS, LENGTH = 40, 32, 4, 16


def tokens():
    return tuple(rng.integers(VOCABULARY, size=(2, 8, LENGTH)))


def our_transformer(mg, nn):
    embed, places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
    head = nn.Dense(WIDTH, VOCABULARY)
    blocks = [
        (
            nn.LayerNorm(WIDTH),
            nn.MultiheadAttention(WIDTH, HEADS),
            nn.Sequential(
                nn.LayerNorm(WIDTH), nn.Dense(WIDTH, 4 * WIDTH, "relu"), nn.Dense(4 * WIDTH, WIDTH)
            ),
        )
        for _ in range(2)
    ]

    def loss(x, y):
        h = embed(x) + places.weight
        for norm, attention, mlp in blocks:
            h = h + attention(norm(h), is_causal=True, need_weights=False)[0]
            h = h + mlp(h)
        return nn.cross_entropy(head(h), y)

    return [embed, places, head, *(module for block in blocks for module in block)], loss


def jax_transformer():
    import jax
    import jax.numpy as jnp

    def loss(weights, x, y):
        take = iter(weights).__next__

        def linear(h):
            return h @ take() + take()

        def norm(h):
            return jax.nn.standardize(h, epsilon=1e-5) * take() + take()

        h = take()[x] + take()
        for _ in range(2):
            q, k, v = (p.reshape(*x.shape, HEADS, -1) for p in jnp.split(linear(norm(h)), 3, -1))
            h = h + linear(jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(h.shape))
            h = h + linear(jax.nn.relu(linear(norm(h))))
        return jax_cross_entropy(linear(h), y)

    gains = [np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)]
    block = gains + dense(WIDTH, 3 * WIDTH) + dense(WIDTH, WIDTH)
    block += gains + dense(WIDTH, 4 * WIDTH) + dense(4 * WIDTH, WIDTH)
    weights = [
        normal(VOCABULARY, WIDTH),
        normal(LENGTH, WIDTH),
        *block * 2,
        *dense(WIDTH, VOCABULARY),
    ]
    return jax_training(loss, "Adam", weights, tokens())


# A Fashion-MNIST network: two convolutions with batch norm and pooling, then two Dense layers


def images():
    return rng.random((64, 1, 28, 28), np.float32), rng.integers(10, size=64)


def cnn(nn, dense):
    layers = []
    for n_in, n_out in ((1, 16), (16, 32)):
        layers += [
            nn.Conv2d(n_in, n_out, 3, padding=1),
            nn.BatchNorm2d(n_out),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    return nn.Sequential(
        *layers, nn.Flatten(), dense(1568, 128), nn.ReLU(), nn.Dropout(0.3), dense(128, 10)
    )


def our_cnn(mg, nn):
    model = cnn(nn, nn.Dense)
    return [model], lambda x, y: nn.cross_entropy(model(x), y)


def torch_cnn():
    import torch

    model = cnn(torch.nn, torch.nn.Linear).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    x, y = map(torch.from_numpy, images())
    x = x.to(memory_format=torch.channels_last)

    def step():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step


def jax_cnn():
    import jax

    def loss(weights, x, y):
        take = iter(weights).__next__
        for _ in range(2):
            layout = "NHWC", "HWIO", "NHWC"
            x = (
                jax.lax.conv_general_dilated(x, take(), (1, 1), "SAME", dimension_numbers=layout)
                + take()
            )
            x = jax.nn.relu(jax.nn.standardize(x, (0, 1, 2), epsilon=1e-5) * take() + take())
            n, height, width, channels = x.shape
            x = x.reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4))
        x = jax.nn.relu(x.reshape(len(x), -1) @ take() + take())
        x = x * jax.random.bernoulli(jax.random.key(y[0]), 0.7, x.shape) / 0.7
        return jax_cross_entropy(x @ take() + take(), y)

    weights = []
    for n_in, n_out in ((1, 16), (16, 32)):
        zeros = np.zeros(n_out, np.float32)
        weights += [normal(3, 3, n_in, n_out), zeros, zeros + 1, zeros]
    x, y = images()
    return jax_training(
        loss, "Adam", weights + dense(1568, 128) + dense(128, 10), (x[:, 0, :, :, None], y)
    )


def _contenders(build, batch, **peers):
    return {
        "minigrad": partial(ours, build, batch),
        "minigrad eager": partial(ours, build, batch, compiled=False),
        **{name.replace("_", " "): setup for name, setup in peers.items()},
    }


# work: (contenders, the speed-up wanted)
MODELS = {
    "physics-informed 1-32-32-1": (_contenders(our_pinn, points, JAX_jit=jax_pinn), 2),
    "GRU of 32, 20 steps": (_contenders(our_gru, sequences, JAX_jit=jax_gru), 2),
    "transformer of width 32": (_contenders(our_transformer, tokens, JAX_jit=jax_transformer), 2),
    "CNN, batch 64": (_contenders(our_cnn, images, JAX_jit=jax_cnn, PyTorch_eager=torch_cnn), 1),
}
