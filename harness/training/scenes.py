"""Drawn scenes whose boxes and polarity are known exactly: data that needs no download."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

CLASSES = ("negative", "positive")
SCENE_SIZE = (192, 144)
SPRITE_SIDE = 100
INK = (35, 30, 30)

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Scene:
    image: Image.Image
    label: int
    boxes: list[tuple[int, int, int, int]]  # left, top, width, height in pixels


def _near(colour: Colour, random: Random, spread: int = 25) -> Colour:
    red, green, blue = (min(255, max(0, value + random.randint(-spread, spread))) for value in colour)
    return red, green, blue


def _around(centre_y: float, radius: float, turns: float) -> tuple[float, float]:
    return 50 + radius * math.cos(turns * math.tau), centre_y + radius * math.sin(turns * math.tau)


def _sun(pen: ImageDraw.ImageDraw, random: Random) -> None:
    for ray in range(12):
        pen.line([(50, 50), _around(50, 49, ray / 12)], fill=_near((250, 160, 30), random), width=6)
    pen.circle((50, 50), 30, fill=_near((255, 215, 40), random))


def _flower(pen: ImageDraw.ImageDraw, random: Random) -> None:
    pen.line([(50, 50), (50, 99)], fill=_near((30, 130, 50), random), width=7)
    petal = _near((240, 90, 170), random)
    for index in range(6):
        pen.circle(_around(40, 25, index / 6), 15, fill=petal)
    pen.circle((50, 40), 12, fill=(255, 225, 90))


def _storm(pen: ImageDraw.ImageDraw, random: Random) -> None:
    pen.polygon([(48, 45), (66, 45), (55, 68), (68, 68), (38, 99), (47, 76), (35, 76)], fill=(255, 215, 40))
    cloud = _near((60, 60, 75), random, 12)
    for x, y, radius in ((20, 38, 20), (48, 28, 28), (79, 37, 20)):
        pen.circle((x, y), radius, fill=cloud)


def _fire(pen: ImageDraw.ImageDraw, random: Random) -> None:
    flames = [(22, 99), (5, 60), (15, 22), (33, 48), (50, 0), (66, 45), (86, 18), (95, 62), (78, 99)]
    pen.polygon(flames, fill=_near((215, 45, 25), random))
    pen.polygon([(36, 99), (30, 74), (50, 46), (70, 74), (64, 99)], fill=_near((250, 170, 40), random))


def _head(pen: ImageDraw.ImageDraw, random: Random) -> None:
    pen.circle((50, 50), 48, fill=_near((235, 195, 120), random, 40), outline=INK, width=3)
    pen.circle((33, 36), 6, fill=INK)
    pen.circle((67, 36), 6, fill=INK)


def _smile(pen: ImageDraw.ImageDraw, random: Random) -> None:
    _head(pen, random)
    pen.chord((22, 32, 78, 86), 0, 180, fill="white", outline=INK, width=4)


def _frown(pen: ImageDraw.ImageDraw, random: Random) -> None:
    _head(pen, random)
    pen.arc((26, 60, 74, 104), 195, 345, fill=INK, width=8)
    pen.line([(22, 20), (44, 30)], fill=INK, width=6)
    pen.line([(78, 20), (56, 30)], fill=INK, width=6)


SUBJECTS: tuple[tuple[Callable[[ImageDraw.ImageDraw, Random], None], ...], ...] = (
    (_storm, _fire, _frown),
    (_sun, _flower, _smile),
)


def _landscape(random: Random) -> Image.Image:
    """Drawn without knowing the label, so that only the subjects give it away."""
    width, height = SCENE_SIZE
    image = Image.new("RGB", SCENE_SIZE, _near((150, 185, 215), random, 40))
    pen = ImageDraw.Draw(image)
    for _ in range(4):
        centre = (random.uniform(0, width), height + random.uniform(20, 90))
        pen.circle(centre, random.uniform(80, 130), fill=_near((120, 160, 105), random, 35))
    return image


def draw_scene(random: Random, label: int) -> Scene:
    """A landscape with one or two subjects of the given polarity, side by side."""
    image = _landscape(random)
    count = random.choice((1, 1, 2))
    lane_width = image.width // count
    boxes = []
    for lane in range(count):
        sprite = Image.new("RGBA", (SPRITE_SIDE, SPRITE_SIDE))
        random.choice(SUBJECTS[label])(ImageDraw.Draw(sprite), random)
        sprite = sprite.crop(sprite.getbbox())
        scale = random.randint(48, min(lane_width, image.height) - 4) / SPRITE_SIDE
        sprite = sprite.resize((round(sprite.width * scale), round(sprite.height * scale)))
        left = lane * lane_width + random.randint(0, lane_width - sprite.width)
        top = random.randint(0, image.height - sprite.height)
        image.paste(sprite, (left, top), sprite)
        boxes.append((left, top, sprite.width, sprite.height))
    return Scene(image, label, boxes)


def draw_scenes(count: int, seed: int) -> list[Scene]:
    random = Random(seed)
    return [draw_scene(random, index % 2) for index in range(count)]


def write_scenes(folder: Path, count: int, seed: int) -> None:
    """Write `images/`, `labels.csv` and, in COCO's form, `boxes.json`."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows = ["image,label"]
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for index, scene in enumerate(draw_scenes(count, seed)):
        name = f"images/scene_{index:04}.jpg"
        scene.image.save(folder / name, quality=85)
        rows.append(f"{name},{CLASSES[scene.label]}")
        images.append({"id": index, "file_name": name, "width": SCENE_SIZE[0], "height": SCENE_SIZE[1]})
        for box in scene.boxes:
            annotations.append({"id": len(annotations) + 1, "image_id": index, "category_id": 1, "bbox": box})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "salient"}]}
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    (folder / "boxes.json").write_text(json.dumps(coco))
