"""Writes a new workspace from the project's own targets/ and models/."""

import shutil
from pathlib import Path

import harness


def write_workspace(root: Path) -> tuple[list[Path], list[Path]]:
    """The files written, and those left alone because they exist."""
    package = Path(harness.__file__).parent
    # A wheel carries the two folders inside the package; a checkout has them beside it.
    source = package / "starter" if (package / "starter").is_dir() else package.parent
    written, kept = [], []
    for path in sorted(path for folder in ("targets", "models") for path in (source / folder).rglob("*")):
        if path.is_file():
            copy = root / path.relative_to(source)
            if copy.exists():
                kept.append(copy)
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                written.append(Path(shutil.copyfile(path, copy)))
    (root / "results").mkdir(exist_ok=True)
    if not (root / "results" / ".gitignore").exists():
        (root / "results" / ".gitignore").write_text("*\n")
    return written, kept
