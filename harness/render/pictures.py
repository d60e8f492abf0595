"""Images with their answers drawn on."""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from harness.agent.inference.images import open_image
from harness.pipelines import kind_of
from harness.pipelines.base import Answer, Outline
from harness.plan.variants import Variant
from harness.store.layout import PICTURES_FOLDER
from harness.store.record import CellKey

_LONGEST_SIDE = 900
_SHORTEST_DRAWN_SIDE = 400


def write_pictures(run_folder: Path, key: CellKey, variant: Variant, answers: Iterable[Answer]) -> int:
    """If its pipeline draws any. Returns how many."""
    folder, kind = run_folder.joinpath(PICTURES_FOLDER, *map(_file_name, key)), kind_of(variant.pipeline)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        drawings = [
            pool.submit(_draw, file.path, outlines, folder / _picture_name(answer["input"]))
            for file, answer in zip(variant.inputs.files, answers, strict=False)
            if (outlines := kind.outlines(answer, variant.workload.classes or ())) is not None
        ]
        return len([drawing.result() for drawing in drawings])


def _file_name(name: str) -> str:
    return re.sub(r"[/\\:]|^\.", "_", name)


def _picture_name(input_name: str) -> Path:
    """a.png and a.jpg must not share a picture."""
    path = Path(*map(_file_name, input_name.split("/")))
    return path if path.suffix == ".jpg" else path.with_name(path.name + ".jpg")


def _draw(source: Path, outlines: list[Outline], destination: Path) -> None:
    image = open_image(source, (_SHORTEST_DRAWN_SIDE, _SHORTEST_DRAWN_SIDE))
    scale = min(max(max(image.size), _SHORTEST_DRAWN_SIDE), _LONGEST_SIDE) / max(image.size)
    image = image.resize([max(round(side * scale), 1) for side in image.size], Image.Resampling.BILINEAR)
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    for box, text, colour, is_frame in outlines:
        left, right = sorted(each * (image.width - 1) for each in box[::2])
        top, bottom = sorted(each * (image.height - 1) for each in box[1::2])
        canvas.rectangle((left, top, right, bottom), outline=colour, width=8 if is_frame else 3)
        # The words carry the answer too, for those who cannot tell the colours apart.
        text_width = font.getlength(text) + 8
        x, y = min(left, image.width - text_width), bottom - 20 if is_frame else min(top, image.height - 20)
        canvas.rectangle((x, y, x + text_width, y + 20), fill=colour)
        canvas.text((x + 4, y + 1), text, fill="white", font=font)
    destination.parent.mkdir(parents=True, exist_ok=True)
    image.save(destination, quality=88)
