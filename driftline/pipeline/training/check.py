"""The check that a new model must pass, on labels that it did not train on."""

import numpy as np

# Chosen by hand.
_BLOCKS = 8  # neighbouring errors are alike, so the evidence is counted in blocks of rows
_CLEAR = 2.5  # standard errors
_BEYOND_CHANCE = 3.0
_SLIGHT_BIAS = 0.05  # of the labels' spread
_TOLERATED = 1.1  # a routine refit may be this much worse, as a check is a small sample


def truth_of(y: np.ndarray, classes: int) -> np.ndarray:
    """Labels in the shape of answers."""
    return (y[:, None] == np.arange(classes)).astype(np.float64) if classes else y[:, None]


def row_losses(answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The Brier score, or the absolute error."""
    if truth.shape[1] == 1:
        return np.abs(answers - truth)[:, 0]
    return np.square(answers - truth).sum(axis=1)


def objection(
    answers: np.ndarray, rival: np.ndarray, truth: np.ndarray, after_drift: bool
) -> str | None:
    """Why the new model, which gave `answers`, must not replace the one that gave `rival`."""
    loss, rival_loss = row_losses(answers, truth), row_losses(rival, truth)
    if after_drift:
        is_worse = loss.mean() > rival_loss.mean()
    else:
        is_worse = loss.mean() > _TOLERATED * rival_loss.mean() and _t(loss - rival_loss) > _CLEAR
    if is_worse:
        return "it did worse than the serving model"
    # On scrambled labels any timid model beats a confident one. So where the serving model has
    # failed, and not merely because the labels' level moved, the new one must show real skill.
    guess_loss = row_losses(truth.mean(axis=0, keepdims=True), truth)
    has_failed = _t(rival_loss - guess_loss) > (0 if after_drift else _CLEAR)
    if has_failed and not _is_biased(rival, truth) and _skill(answers, truth) < _BEYOND_CHANCE:
        return "its answers were no closer to the labels than chance"
    return None


def is_better(answers: np.ndarray, rival: np.ndarray, truth: np.ndarray, clearly: bool) -> bool:
    return _t(row_losses(rival, truth) - row_losses(answers, truth)) > _CLEAR * clearly


def _t(differences: np.ndarray) -> float:
    blocks = np.array_split(differences, min(_BLOCKS, len(differences)))
    means = np.array([block.sum() / len(block) for block in blocks])
    return float(means.mean() * np.sqrt(len(means) - 1) / (means.std() + 1e-300))


def _is_biased(answers: np.ndarray, truth: np.ndarray) -> bool:
    residuals = answers - truth
    error = residuals.std(axis=0) / np.sqrt(len(truth))
    limit = _BEYOND_CHANCE * error + _SLIGHT_BIAS * truth.std()
    return bool(np.any(np.abs(residuals.mean(axis=0)) > limit))


def _skill(answers: np.ndarray, truth: np.ndarray) -> float:
    """The agreement of answers and labels, in standard deviations of that of shuffled labels."""
    answers, truth = answers - answers.mean(axis=0), truth - truth.mean(axis=0)
    if not truth.any():
        return np.inf  # labels that are all alike cannot be scrambled
    variance = np.sum((answers.T @ answers) * (truth.T @ truth)) / (len(truth) - 1)
    return float(np.sum(answers * truth) / np.sqrt(variance)) if variance > 0 else 0.0
