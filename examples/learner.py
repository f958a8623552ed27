"""A whole learner. Try: fedids train DATA --out RUN --module learner.py --set model=bayes"""

import numpy as np

import fedids
from fedids.parts import SimpleLearner, setting


class NaiveBayes(SimpleLearner):
    """Gaussian naive Bayes. One round of sums gives the model that all rows in one place would."""

    smoothing: float = setting(0.01, "Added to every variance.", gt=0)

    def summarise(self, model, rows):
        member, x = np.eye(rows.classes)[rows.labels].T, squashed(rows.values)
        return {"counts": member.sum(axis=1), "sums": member @ x, "squares": member @ x**2}

    def update(self, model, sums):
        counts = sums["counts"].clip(1e-30)
        means = sums["sums"] / counts[:, None]
        variances = sums["squares"] / counts[:, None] - means**2 + self.smoothing
        return {"counts": counts, "means": means, "variances": variances}

    def logits(self, model, values):
        errors = (squashed(values)[:, None] - model["means"]) ** 2 / model["variances"]
        return np.log(model["counts"]) - (errors + np.log(model["variances"])).sum(axis=2) / 2


def squashed(values):
    """Byte counts span many powers of ten, and a value may be missing."""
    return np.arcsinh(np.nan_to_num(values), dtype=np.float64)


fedids.register_learner("bayes", NaiveBayes)
