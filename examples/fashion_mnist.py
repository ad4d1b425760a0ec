"""Tell ten kinds of clothes apart, with a multilayer perceptron or a convolutional network.

Needs data: a folder with the four IDX files of Fashion-MNIST, gzipped or not. Debian's package
dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist.

    python examples/fashion_mnist.py FOLDER mlp
    python examples/fashion_mnist.py FOLDER cnn --save cnn.safetensors --onnx cnn.onnx
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad import nn, optim


def mlp():
    return nn.Sequential(
        nn.Flatten(),
        nn.Dense(28 * 28, 256, "relu"),
        nn.Dropout(0.2),
        nn.Dense(256, 128, "relu"),
        nn.Dense(128, 100, "relu"),
        nn.Dense(100, 10),
    )


def cnn():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),  # batch norm brings a bias of its own
        nn.BatchNorm2d(16),
        nn.MaxPool2d(2),
        nn.ReLU(),  # the same result as before the pooling, on a quarter of the numbers
        nn.Conv2d(16, 32, 3, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Dense(32 * 7 * 7, 128, "relu"),
        nn.Dense(128, 10),
    )


def read_idx(folder, name):
    """An IDX file is 4 bytes that end in the number of axes, their lengths, and then the bytes."""
    paths = sorted(path for path in folder.glob(f"{name}[-.]idx*") if path.is_file())
    if not paths:
        raise OSError(f"there is no {name} file")
    data = paths[0].read_bytes()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(shape)


def read_split(folder, split):
    """Images of shape (N, 1, 28, 28) with pixels in [0, 1], and their labels."""
    images = read_idx(folder, f"{split}-images")
    return images[:, None] / np.float32(255), read_idx(folder, f"{split}-labels")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the IDX files are")
    parser.add_argument("model", choices=["mlp", "cnn"], nargs="?", default="mlp")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--save", metavar="FILE", help="write a checkpoint")
    parser.add_argument("--onnx", metavar="FILE", help="export to ONNX")
    args = parser.parse_args()
    for output in filter(None, (args.save, args.onnx)):
        if not Path(output).expanduser().parent.is_dir():
            parser.error(f"the folder of {output} does not exist")
    try:
        x, y = read_split(args.folder, "train")
        x_test, y_test = read_split(args.folder, "t10k")
    except (OSError, EOFError, IndexError, ValueError) as error:
        parser.error(f"{args.folder} does not hold four whole IDX files: {error}")

    mg.seed(0)
    model = mlp() if args.model == "mlp" else cnn()
    print(model.summary(x[:1]))
    optimizer = optim.AdamW(model.parameters(), lr=0.002, weight_decay=0.05)
    history = mg.fit(
        model,
        x,
        y,
        loss=nn.cross_entropy,
        optimizer=optimizer,
        epochs=args.epochs,
        batch_size=128,
        schedule=optim.CosineAnnealingLR(optimizer, args.epochs),
    )
    with mg.no_grad():  # no graph is kept, so memory is that of one batch
        logits = [model(images) for images in mg.batches(x_test, batch_size=128, shuffle=False)]
    print(f"training loss {history['loss'][-1]:.4f}")
    print(f"test accuracy {nn.accuracy(mg.concatenate(logits), y_test):.4f}")

    if args.save:
        mg.save(args.save, model)
    if args.onnx:
        mg.export_onnx(args.onnx, model, x[:1])


if __name__ == "__main__":
    main()
