"""The networks that the two papers name, with the sizes that they give for them."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_BACKBONE = "mobilenet-v1"
SSD = "ssd-mobilenet-v1"
POLARITY = "polarity"
ROLES = ("detector", "image", "patch")


@dataclass(frozen=True)
class Entry:
    library: Literal["timm", "torchvision", "harness"]
    library_name: str
    parameters_millions: float | None
    macs_billions: float | None

    @property
    def origin(self) -> str:
        return "none: --untrained" if self.library == "harness" else f"{self.library}/{self.library_name}"


CATALOG = {
    DEFAULT_BACKBONE: Entry("timm", "mobilenetv1_100.ra4_e3600_r224_in1k", 4.2, 0.569),
    SSD: Entry("harness", SSD, 6.8, 1.2),
    POLARITY: Entry("harness", POLARITY, None, None),
    "alexnet": Entry("torchvision", "alexnet", 61, 0.7),
    "vgg-16": Entry("timm", "vgg16.tv_in1k", 138, 15.5),
    "vgg-19": Entry("timm", "vgg19.tv_in1k", 144, 19.6),
    "googlenet": Entry("torchvision", "googlenet", 7, 1.6),
    "inception-v3": Entry("timm", "inception_v3.tv_in1k", 24, 6),
    "resnet-50": Entry("timm", "resnet50.a1_in1k", 26, 3.9),
    "resnet-101": Entry("timm", "resnet101.a1_in1k", 45, 7.6),
    "resnet-152": Entry("timm", "resnet152.a1_in1k", 60, 11.3),
    "densenet-201": Entry("timm", "densenet201.tv_in1k", 20, 4.0),
}
