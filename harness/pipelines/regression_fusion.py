"""The paper's learned alternative to its fusion rule: ridge regression on the six polarities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_FOLDS = 5
_PENALTIES = (0.01, 0.1, 1, 10, 100)
MIN_GROUPS = 10


def predict_out_of_fold(features: np.ndarray, labels: np.ndarray, groups: Sequence[object]) -> np.ndarray:
    """Classes from nested folds: neither the fit nor its penalty has seen the image, or its group."""
    targets, group_ids = 2.0 * labels - 1, np.unique([str(group) for group in groups], return_inverse=True)[1]
    predicted = np.zeros(len(labels), int)
    for held_out in _folds(group_ids):
        known_features, known_targets = features[~held_out], targets[~held_out]
        inner = _folds(group_ids[~held_out])
        errors = [_validation_error(known_features, known_targets, inner, penalty) for penalty in _PENALTIES]
        penalty = _PENALTIES[int(np.argmin(errors))]
        predicted[held_out] = _ridge(known_features, known_targets, penalty, features[held_out]) > 0
    return predicted


def _folds(group_ids: np.ndarray) -> list[np.ndarray]:
    distinct, positions = np.unique(group_ids, return_inverse=True)
    fold_of = np.random.default_rng(0).permutation(len(distinct))[positions] % _FOLDS
    return [fold_of == fold for fold in range(_FOLDS)]


def _validation_error(features: np.ndarray, targets: np.ndarray, folds: list[Any], penalty: float) -> float:
    return sum(
        float(np.square(_ridge(features[~fold], targets[~fold], penalty, features[fold]) - targets[fold]).sum())
        for fold in folds
    )


def _ridge(features: np.ndarray, targets: np.ndarray, penalty: float, unseen: np.ndarray) -> np.ndarray:
    centre = features.mean(axis=0)
    centred = features - centre
    weights = np.linalg.solve(centred.T @ centred + penalty * np.eye(len(centre)), centred.T @ targets)
    predictions: np.ndarray = (unseen - centre) @ weights + targets.mean()
    return predictions
