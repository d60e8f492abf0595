"""The survey's settings, and what one trial yields."""

from dataclasses import dataclass

ADDITION, SVM = "addition", "svm"  # the third configuration, layer replacement, needs no special case

MOMENTUM = 0.9
BACKBONE_RATE, HEAD_RATE = 1e-4, 1e-3
PATIENCE = 2
SUCCESS_RECALL = 0.5

# The survey leaves these open.
BATCH_SIZE = 16
VALIDATE_ONE_IN = 5
SVM_C_CHOICES = (0.1, 1.0, 10.0, 100.0)
SVM_SIGMA_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)  # of the features' root mean squared distance from their mean


@dataclass(frozen=True)
class Protocol:
    folds: int = 5
    runs: int = 5
    epochs: int = 10
    hidden_sizes: tuple[int, ...] = (10, 50, 100, 200)
    regularization: float = 0.5  # weight decay of the new layers
    tuned_stages: int | None = None
    oversample: bool = False
    seed: int = 0

    def runs_of(self, configuration: str) -> int:
        """The SVM's problem is convex, so a second run would repeat the first."""
        return 1 if configuration == SVM else self.runs


@dataclass(frozen=True)
class Outcome:
    predictions: list[int]  # for the fold's held-out samples, in order
    chosen: str  # the hyperparameters that validation picked
    training_images: int
    image_passes: int  # through training steps, summed over the hyperparameters that were tried
