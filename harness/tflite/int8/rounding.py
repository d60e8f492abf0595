"""Rounds a layer's weights so that its outputs stay nearest to the float network's.

Each weight's rounding error is made up for by those not yet rounded (GPTQ: Frantar et al., 2022), and what is left of
the mean goes into the bias (Nagel et al., 2019).
"""

import numpy as np

_LARGEST_STEP = 127
_WEIGHTS_AT_ONCE = 768  # of an output channel: the time grows with the cube of this
_DAMPING, _DAMPING_FOR_FEW_PATCHES = 0.002, 8


def fit_weights(
    patch_lists: list[np.ndarray],
    sum_lists: list[np.ndarray],
    weights: np.ndarray,
    scales: np.ndarray,
    *,
    has_bias: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Whole steps of `scales` in place of `weights`, and the mean that the outputs then lack.

    The lists have an array a sample: (group, patch, element), and the float layer's (group, patch, output).
    `weights` is (group, output, element).
    """
    patches, steps = np.concatenate(patch_lists, axis=1), np.empty(weights.shape)
    lacking = np.concatenate(sum_lists, axis=1) - patches @ weights.transpose(0, 2, 1)
    if not np.isfinite(lacking).all():  # nothing to fit to, so each is rounded alone
        patches, lacking = np.zeros_like(patches), np.zeros_like(lacking)
    _, count, size = patches.shape
    for start in range(0, size, _WEIGHTS_AT_ONCE):
        part = np.s_[:, :, start : start + _WEIGHTS_AT_ONCE]
        varying = patches[part] - has_bias * patches[part].mean(axis=1, keepdims=True)
        across = varying.transpose(0, 2, 1)
        covariance = (across @ varying).astype(np.float64)
        # Without damping, weights would run wild along directions that the calibration inputs happen to lack.
        spread = np.einsum("gii->gi", covariance)
        spread += (_DAMPING + _DAMPING_FOR_FEW_PATCHES * size / count) * spread.mean(axis=1, keepdims=True) + 1e-12
        best = weights[part] + np.linalg.solve(covariance, across @ lacking).transpose(0, 2, 1)
        steps[part] = _round_in_turn(best / scales, np.linalg.cholesky(covariance))
        lacking -= patches[part] @ (steps[part] * scales - weights[part]).astype(np.float32).transpose(0, 2, 1)
    return steps, lacking.mean(axis=1)


def _round_in_turn(exact: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Keeps the errors times `lower` small, from the last element to the first."""
    exact, pulls = exact.transpose(0, 2, 1), (lower / np.einsum("gii->gi", lower)[:, None]).transpose(0, 2, 1).copy()
    errors = np.zeros(exact.shape)
    for at in reversed(range(exact.shape[1])):
        aim = exact[:, at] + (pulls[:, at, None, at + 1 :] @ errors[:, at + 1 :])[:, 0]
        errors[:, at] = exact[:, at] - np.clip(np.rint(aim), -_LARGEST_STEP, _LARGEST_STEP)
    return np.asarray(np.rint(exact - errors).transpose(0, 2, 1))
