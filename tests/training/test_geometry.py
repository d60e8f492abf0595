"""Training's boxes and pixels must be the board's."""

import numpy as np
import pytest
import torch
from PIL import Image

from harness.agent.inference.images import crop_box
from harness.agent.pipelines.boxes import decode_ssd
from harness.training.detector import match_anchors
from harness.training.networks.anchors import BOX_SCALES, make_anchors
from harness.training.samples import Sample
from harness.training.views import view_boxes, view_image

ANCHORS = make_anchors([19, 10, 5, 3, 2, 1])


@pytest.mark.parametrize("box", [(0.1, 0.3, 0.4, 0.9), (0.5, 0.5, 0.51, 0.52), (0, 0, 1, 1)])
def test_the_board_decodes_training_targets_back_into_the_box(box):
    assert len(ANCHORS) == 1917
    positive, offsets = match_anchors(torch.tensor([box], dtype=torch.float32), ANCHORS)
    assert positive.any()
    decoded = decode_ssd(offsets[positive].numpy(), ANCHORS[positive].numpy(), BOX_SCALES)
    assert np.allclose(decoded, box, atol=1e-5)


@pytest.mark.parametrize("view", range(8))
def test_a_box_follows_its_object_into_every_view(tmp_path, view):
    box = (0.2, 0.35, 0.55, 0.6)
    image = Image.new("RGB", (400, 200))
    image.paste(crop_box(Image.new("RGB", image.size, "white"), box), (80, 70))
    image.save(tmp_path / "image.png")
    sample = Sample(tmp_path / "image.png", "digest", "group", boxes=(box,))
    seen = view_image(sample, view)
    expected = np.array(seen.getbbox()) / (seen.size * 2)
    assert view_boxes(sample, view).tolist() == [pytest.approx(expected, abs=0.02)]
