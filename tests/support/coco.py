"""The reference for mAP."""

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def pycocotools_maps(images):
    """At 50-95, 50 and 75. Each image is its detections' rows, and its (boxes, categories, crowds)."""

    def entry(number, box, category):
        return {"image_id": number, "category_id": int(category), "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}

    annotations, results = [], []
    for number, (found, truth) in enumerate(images):
        results += [entry(number, row[:4], row[5]) | {"score": row[4]} for row in found]
        for box, category, is_crowd in zip(*truth, strict=True):
            annotations.append(
                entry(number, box, category) | {"id": len(annotations) + 1, "area": 1, "iscrowd": is_crowd}
            )
    coco = COCO()
    coco.dataset = {"info": {}, "annotations": annotations, "images": [{"id": each} for each in range(len(images))]}
    coco.dataset["categories"] = [{"id": each} for each in {each["category_id"] for each in annotations + results}]
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    return reference.stats[:3].tolist()
