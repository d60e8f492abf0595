"""Images with their answers drawn on, as in the paper's Figure 2."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from harness.agent.inference.images import open_image
from harness.commands.evaluate import Evaluation
from harness.store.layout import PICTURES_FOLDER

_LONGEST_SIDE = 900
_SHORTEST_DRAWN_SIDE = 400
_POSITIVE, _NEGATIVE, _NEUTRAL = (0, 150, 60), (210, 30, 30), (20, 90, 220)


def write_pictures(evaluation: Evaluation) -> int:
    """For each answer that has boxes or a polarity. Returns how many."""
    count = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for cell, task, answers in evaluation.answered:
            if cell.inputs != "image" or cell.pipeline not in ("detect", "polarity"):
                continue
            folder = evaluation.run.folder.joinpath(PICTURES_FOLDER, *map(_file_name, cell.key))
            classes = task.workload.settings.classes or ()
            drawings = [
                pool.submit(_draw, file.path, answer, classes, folder / _picture_name(answer["input"]))
                for file, answer in zip(task.variants[cell.precision].inputs.files, answers, strict=False)
            ]
            count += len([drawing.result() for drawing in drawings])
    return count


def _file_name(name: str) -> str:
    return re.sub(r"[/\\:]|^\.", "_", name)


def _picture_name(input_name: str) -> Path:
    """a.png and a.jpg must not share a picture."""
    path = Path(*map(_file_name, input_name.split("/")))
    return path if path.suffix == ".jpg" else path.with_name(path.name + ".jpg")


def _draw(source: Path, answer: dict[str, Any], classes: tuple[str, ...], destination: Path) -> None:
    image = open_image(source, (_SHORTEST_DRAWN_SIDE, _SHORTEST_DRAWN_SIDE))
    scale = min(max(max(image.size), _SHORTEST_DRAWN_SIDE), _LONGEST_SIDE) / max(image.size)
    image = image.resize([max(round(side * scale), 1) for side in image.size], Image.Resampling.BILINEAR)
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(15)

    def outline(box: list[float], colour: tuple[int, int, int], width: int, text: str, at_bottom: bool = False) -> None:
        left, right = sorted(each * (image.width - 1) for each in box[::2])
        top, bottom = sorted(each * (image.height - 1) for each in box[1::2])
        canvas.rectangle((left, top, right, bottom), outline=colour, width=width)
        # The words carry the answer too, for those who cannot tell the colours apart.
        text_width = font.getlength(text) + 8
        x, y = min(left, image.width - text_width), bottom - 20 if at_bottom else min(top, image.height - 20)
        canvas.rectangle((x, y, x + text_width, y + 20), fill=colour)
        canvas.text((x + 4, y + 1), text, fill="white", font=font)

    for box in reversed(answer["boxes"]):
        if "polarity" in box:
            outline(box["box"], _colour(box["polarity"]), 3, f"{box['polarity']:+.2f}")
        else:
            name = (
                classes[box["class"]] if 0 <= box["class"] < len(classes) and "polarity" not in answer else box["class"]
            )
            outline(box["box"], _NEUTRAL, 3, "not used" if "polarity" in answer else f"{name}: {box['score']:.2f}")
    if "polarity" in answer:
        word = "positive" if answer["class"] else "negative"
        text = f"{word} {answer['polarity']:+.2f} (image alone {answer['image_polarity']:+.2f})"
        outline([0, 0, 1, 1], _colour(answer["polarity"]), 8, text, at_bottom=True)
    destination.parent.mkdir(parents=True, exist_ok=True)
    image.save(destination, quality=88)


def _colour(polarity: float) -> tuple[int, int, int]:
    return _POSITIVE if polarity > 0 else _NEGATIVE
