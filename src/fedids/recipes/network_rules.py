"""A network's settings that cannot go together, or do nothing without another. The docs list them from here."""

from types import SimpleNamespace

from fedids.recipes.combiners import COMBINERS
from fedids.recipes.groups import Conflict, Need
from fedids.recipes.layers import reconstructs


def _looks_at_each(r: SimpleNamespace) -> bool:
    return r.screen != "none" or r.norm_clip > 0 or not COMBINERS.named(r.combiner).sums_only


_HIDDEN = "`aggregation=masked` or `encrypted`"
_SINGLES = "`screen`, `norm_clip` or a `combiner` that needs single replies"

CONFLICTS = (
    Conflict(
        _HIDDEN,
        _SINGLES,
        "those look at each site's update, and the coordinator sees only their sum.",
        lambda r: r.aggregation != "plain" and _looks_at_each(r),
    ),
    Conflict(
        _HIDDEN,
        "`top_k` or `quantise`",
        "a hidden update is dense and full width, so nothing would be saved.",
        lambda r: r.aggregation != "plain" and (r.top_k < 1 or r.quantise),
    ),
    Conflict(
        "`buffer`",
        f"{_HIDDEN}, or {_SINGLES}",
        "each of those needs a set of sites that is fixed when the round starts.",
        lambda r: r.buffer and (r.aggregation != "plain" or _looks_at_each(r)),
    ),
    Conflict(
        "`algorithm=scaffold`",
        "`norm_clip`, a `combiner` other than `mean`, or `weighting=dswa`",
        "its control variates stay in step only under a mean with fixed weights. Set `algorithm=fedavg`.",
        lambda r: r.algorithm == "scaffold" and (r.norm_clip or r.combiner != "mean" or r.weighting == "dswa"),
    ),
    Conflict(
        "`epsilon`",
        "`host_context`, `smote`, `batch_norm`, `outliers`, `patience`, `weighting=dswa` or per-site `scaling`",
        "through those, one row changes what other rows contribute. Start from `--recipe private`.",
        lambda r: (
            r.epsilon
            and (
                any((r.host_context, r.smote, r.batch_norm, r.outliers, r.patience))
                or (r.weighting == "dswa" or r.scaling != "federation")
            )
        ),
    ),
    Conflict(
        "`epsilon`",
        "an `encoding` other than `piecewise`, `min_correlation`, `selection`, `pca`, `class_thresholds`, "
        "`round_patience` or `hybrid=ensemble`",
        "those send figures that have no bound on what one row adds, so they cannot be charged.",
        lambda r: (
            r.epsilon
            and (
                any((r.min_correlation, r.pca, r.class_thresholds, r.round_patience))
                or (r.encoding, r.selection, r.hybrid) != ("piecewise", "none", "own")
            )
        ),
    ),
    Conflict(
        "`epsilon`",
        "`epochs`, `adversarial` or a `model` other than `mlp`",
        "private steps are counted in `steps`, and clip each row's gradient through dense layers only.",
        lambda r: r.epsilon and (r.epochs or r.adversarial or r.model != "mlp"),
    ),
    Conflict(
        "`model=autoencoder` or `vae`",
        "`smote`, `min_correlation`, `selection`, `focal`, `class_weights`, `class_thresholds`, `weighting=dswa` "
        "or `decoding=family`",
        "those need attack labels, which these models do not use.",
        lambda r: (
            reconstructs(r.model)
            and (
                any((r.smote, r.min_correlation, r.focal, r.class_weights, r.class_thresholds))
                or (r.selection != "none" or r.weighting == "dswa" or r.decoding == "family")
            )
        ),
    ),
    Conflict(
        "`model=autoencoder` or `vae`",
        "`score_digits`",
        "their threshold is found among scores so small that rounding would make them all equal.",
        lambda r: reconstructs(r.model) and r.score_digits,
    ),
    Conflict(
        "`hybrid=ensemble`",
        "`hybrid_steps=0`",
        "no site would have a model of its own to share.",
        lambda r: r.hybrid == "ensemble" and not r.hybrid_steps,
    ),
    Conflict(
        "`validation_fraction=0`",
        "`selection`, `patience`, `round_patience`, `model=autoencoder` or `vae`",
        "those choose on validation rows.",
        lambda r: (
            not r.validation_fraction
            and (r.selection != "none" or r.patience or r.round_patience or reconstructs(r.model))
        ),
    ),
    Conflict(
        "`patience` or `min_epochs`",
        "`epochs=0` or `epochs` below `min_epochs`",
        "they shorten a round of several epochs. Raise `epochs`.",
        lambda r: (r.patience and not r.epochs) or r.min_epochs > r.epochs,
    ),
    Conflict(
        "`momentum`",
        "`optimiser=adam`",
        "Adam has a momentum of its own. Set `momentum=0`.",
        lambda r: r.momentum and r.optimiser == "adam",
    ),
    Conflict(
        "`update_noise`",
        "`update_clip=0`",
        "the noise is scaled by the clipping length.",
        lambda r: r.update_noise and not r.update_clip,
    ),
    Conflict("`hidden=[]`", "any model", "each needs at least one hidden layer.", lambda r: not r.hidden),
)

NEEDS = (
    Need(("edges",), "`encoding=piecewise`", lambda r: r.encoding == "piecewise"),
    Need(("mu",), "`algorithm=fedprox`", lambda r: r.algorithm == "fedprox"),
    Need(("steps",), "`epochs=0`", lambda r: not r.epochs),
    Need(("max_steps",), "`epochs=0` and no `epsilon`", lambda r: not r.epochs and not r.epsilon),
    Need(("batch",), "`hybrid_steps`, or no `epsilon`", lambda r: r.hybrid_steps or not r.epsilon),
    Need(("hybrid_weight",), "`hybrid_steps`", lambda r: r.hybrid_steps),
    Need(("even_odds",), "no `epsilon`", lambda r: not r.epsilon),
    Need(("max_weight",), "a `weighting` other than `equal`", lambda r: r.weighting != "equal"),
    Need(
        ("hostile",),
        "`screen`, or a `combiner` that uses it",
        lambda r: r.screen != "none" or COMBINERS.named(r.combiner).uses_hostile,
    ),
    Need(
        ("logit_adjustment", "even_odds", "class_names"),
        "a `model` that learns from labels",
        lambda r: not reconstructs(r.model),
    ),
)
