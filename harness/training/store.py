"""Where finished work is kept, under names made from all that it depends on."""

import hashlib
from pathlib import Path

from torch import nn

from harness.files import cache_dir, write_atomically

STORE_VERSION = 1  # raise it when a change of method makes stored work stale


def stored_path(kind: str, *dependencies: object) -> Path:
    key = hashlib.sha256(repr((STORE_VERSION, dependencies)).encode()).hexdigest()
    return cache_dir("training") / kind / key[:2] / key[2:32]


def write_file(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)


def fingerprint(module: nn.Module) -> str:
    """Of the layers and their weights."""
    digest = hashlib.sha256(repr(module).encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
