"""Which category of a set of labelled boxes each of a detector's classes stands for."""

from collections.abc import Callable
from typing import NamedTuple

from harness.datasets.labels import class_lookup
from harness.errors import UsageError
from harness.plan.variants import Variant


class Categories(NamedTuple):
    of_class: Callable[[int], int | None]  # None for a class that the set does not label
    note: str | None = None


def categories_of(variant: Variant) -> Categories:
    """By the workload's keys; else by name, if every labelled category is one of the model's; else in order."""
    boxes, settings, source = variant.inputs.boxes, variant.workload.detect, variant.workload.labels
    assert boxes
    if (listed := settings.category_ids) is not None:
        return Categories(lambda index: listed[index] if 0 <= index < len(listed) else -1)
    if (first := settings.first_category_id) is not None:
        return Categories(lambda index: first + index)
    ids, classes = boxes.category_ids, variant.classes or ()
    used, find = {each for image in boxes.images for each in image.categories}, class_lookup(classes)
    named = {each: found[0] for each, name in boxes.names.items() if len(found := find(name)) == 1}
    if named and used <= named.keys() and len(set(named.values())) == len(named):
        return Categories({index: each for each, index in named.items()}.get)
    if len(ids) == 1 and (len(classes) < 2 or not boxes.names_every_class):
        merged = f"the labels have one category, so the boxes of all {len(classes)} classes count as that."
        return Categories(lambda index: ids[0], merged if len(classes) > 1 else None)
    unknown = ", ".join([boxes.names[each] for each in ids if each in used - named.keys() and each in boxes.names][:5])
    count, has_gaps = len(classes) or variant.class_count, ids[0] not in (0, 1) or ids[-1] - ids[0] >= len(ids)
    is_shuffled = any(ids[index : index + 1] != (each,) for each, index in named.items())
    lacks_evidence = count is not None and count != len(ids) and not named and boxes.names_every_class
    if is_shuffled or lacks_evidence:
        lacking = f" It has none called {unknown}." if classes and unknown else ""
        raise UsageError(
            f"The {len(ids)} categories of {source} do not match the {count} classes of {variant}.{lacking} "
            "Name the model's classes as the labels do, with --classes, or give `category_ids` under [detect]."
        )
    if has_gaps and count != len(ids):
        raise UsageError(
            f"The category ids in {source} have gaps, so the classes are in doubt. Give --classes, or under [detect] "
            "`category_ids` (one for each class) or `first_category_id` (1 for TensorFlow's COCO models)."
        )
    note = f"the model has no class called {unknown}, so classes are matched in order." if classes and unknown else None
    return Categories(lambda index: ids[index] if 0 <= index < len(ids) else -1, note)
