"""Tell users how to install the `train` extra when it is absent. Imports nothing heavy."""

from importlib.util import find_spec

from harness.errors import UsageError

MODULES = ("torch", "torchvision", "timm", "litert_torch", "sklearn", "matplotlib", "tomlkit")


def require_train_extra(command: str) -> None:
    missing = [module for module in MODULES if find_spec(module) is None]
    if missing:
        raise UsageError(
            f"`harness {command}` needs the `train` extra, and these modules are missing: "
            f"{', '.join(missing)}. In a clone of the project, run: pip install '.[train]'"
        )
