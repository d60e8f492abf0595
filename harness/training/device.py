"""Where training runs."""

import torch
from torch import nn


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def place(module: nn.Module) -> None:
    """Channels-last is the faster layout for convolutions, and the one that images arrive in."""
    module.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
