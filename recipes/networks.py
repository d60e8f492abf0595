"""Untrained networks of known size. `python -m recipes.networks` rewrites the agent's health-check model."""

from pathlib import Path

import numpy as np

from recipes.graph import GraphBuilder

_MOBILENET_BLOCKS = [
    (64, 1),
    (128, 2),
    (128, 1),
    (256, 2),
    (256, 1),
    (512, 2),
    *[(512, 1)] * 5,
    (1024, 2),
    (1024, 1),
]


def doubler(path: Path) -> Path:
    graph = GraphBuilder()
    source = graph.input([1, 4])
    return graph.save(path, [graph.apply("ADD", [source, source], [1, 4])])


def equal_layers(path: Path, layers: int, side: int = 32, channels: int = 32) -> Path:
    """Work in proportion to `layers`. All layers are alike."""
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(channels, channels)))[0]
    weights = np.zeros((channels, 3, 3, channels))
    weights[:, 1, 1, :] = rotation  # keeps the activations' size, however deep
    graph = GraphBuilder()
    tensor = graph.input([1, side, side, channels])
    for _ in range(layers):
        tensor = graph.convolve(tensor, weights, np.zeros(channels), relu6=False)
    return graph.save(path, [tensor])


def mobilenet_v1(path: Path, images: np.ndarray, width: float = 1.0, classes: int = 1000, seed: int = 0) -> Path:
    """Each batch norm gets the statistics of `images` (NHWC, in -1..1), so that activations do not vanish."""
    random, graph = np.random.default_rng(seed), GraphBuilder()
    tensor, values = graph.input([1, *images.shape[1:]]), images.astype(np.float32)

    def layer(channels: int, side: int, stride: int, depthwise: bool = False) -> None:
        nonlocal tensor, values
        weights = random.normal(size=(1 if depthwise else channels, side, side, values.shape[3])).astype(np.float32)
        padding = [max((-(-length // stride) - 1) * stride + side - length, 0) for length in values.shape[1:3]]
        padded = np.pad(values, [(0, 0), *((each // 2, each - each // 2) for each in padding), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]
        values = np.einsum("nyxcij,oijc->nyx" + ("c" if depthwise else "o"), windows, weights, optimize=True)
        mean, std = values.mean((0, 1, 2)), values.std((0, 1, 2)) + 1e-3
        weights /= std if depthwise else std[:, None, None, None]
        # A shift of 1 keeps most units linear; a deep random network is otherwise chaotic.
        values = ((values - mean) / std + 1).clip(0, 6)
        tensor = graph.convolve(tensor, weights, 1 - mean / std, stride, depthwise)

    layer(int(32 * width), 3, 2)
    for channels, stride in _MOBILENET_BLOCKS:
        layer(values.shape[3], 3, stride, depthwise=True)
        layer(int(channels * width), 1, 1)
    features = values.mean((1, 2))
    weights = random.normal(size=(classes, features.shape[1]))
    weights *= 2 / ((features - features.mean(0)) @ weights.T).std()
    logits = graph.dense(graph.average(tensor), weights, -weights @ features.mean(0))
    return graph.save(path, [graph.softmax(logits)])


if __name__ == "__main__":
    doubler(Path(__file__).parent.parent / "harness/agent/worker/doubler.tflite")
