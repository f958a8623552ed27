"""Every setting of a recipe. The defaults here are the `default` recipe."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fedids.recipes.conflicts import CONFLICTS


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # Rows and features
    validation_fraction: float = _setting(0.1, "Share of the non-test rows held back for validation.", ge=0, le=0.5)
    features: Literal["auto", "shared"] = _setting(
        "auto", "`auto`: a format's own fields if all sites have that format. `shared`: only what other sensors give."
    )
    host_context: bool = _setting(True, "Use per-host counts where flows have addresses and times.")
    class_names: tuple[str, ...] = _setting(
        (), "Attack classes to learn by name; the others become `attack`. Empty: all of them, or none under `epsilon`."
    )
    encoding: Literal["piecewise", "zscore", "minmax"] = _setting(
        "piecewise", "`piecewise` flags a missing value; the other two impute the mean or mode. Categories are one-hot."
    )
    edges: int = _setting(12, "Quantile pieces per feature in the piecewise encoding.", ge=1, le=128)
    scaling: Literal["federation", "site", "ccfa"] = _setting(
        "federation", "Whose statistics scale a site's values. `ccfa` maps its means and variances onto the whole's."
    )
    outliers: float = _setting(0, "Drop training rows this many interquartile ranges past a quartile. 0: none.", ge=0)
    min_correlation: float = _setting(0, "Drop inputs less correlated than this with the binary label.", ge=0, lt=1)
    selection: Literal["none", "forest", "rfe"] = _setting(
        "none", "Keep the inputs with the best validation F1, ranked by a random forest once or recursively."
    )
    pca: float = _setting(0, "Share of the variance that PCA keeps. 0: no PCA.", ge=0, le=1)
    smote: float = _setting(0, "SMOTE raises each class to this share of the site's largest. 0: off.", ge=0, le=1)

    # Model and loss
    model: str = _setting("mlp", "`mlp`, `cnn`, `lstm`, `transformer`, `autoencoder`, `vae`, or a registered name.")
    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = _setting(
        (128, 64), "Layer widths. The Transformer has one block for each, as its feed-forward width.", max_length=16
    )
    batch_norm: bool = _setting(False, "Batch normalisation in the hidden layers.")
    dropout: float = _setting(0, "Share of hidden units dropped in training.", ge=0, lt=1)
    focal: float = _setting(0, "Gamma of the focal loss. 0: cross-entropy.", ge=0)
    class_weights: float = _setting(0, "Weigh a class by its inverse share to this power. 1: balanced.", ge=0, le=1)
    logit_adjustment: float = _setting(0.45, "Times the log of class shares, added to the logits in training.", ge=0)
    even_odds: bool = _setting(True, "Shift the scores so that 0.5 is even odds on validation rows.")
    decoding: Literal["flat", "family"] = _setting("flat", "`family` picks the likeliest family, then a class in it.")
    class_thresholds: bool = _setting(False, "Choose a threshold for each class by its validation F1.")

    # Training at a site
    optimiser: Literal["sgd", "adam"] = _setting("sgd", "The sites' optimiser. It starts afresh each round.")
    rate: float = _setting(0.3, "The sites' learning rate.", gt=0)
    output_rate: float = _setting(
        0.2, "Share of that rate for the last layer, where sites' class mixes pull hardest.", gt=0
    )
    schedule: Literal["cosine", "inverse", "constant"] = _setting(
        "cosine", "How the rate falls over the rounds. `inverse` halves it by the last."
    )
    momentum: float = _setting(0, "Momentum of the sites' SGD.", ge=0, lt=1)
    weight_decay: float = _setting(0, "L2 penalty.", ge=0)
    step_clip: float = _setting(3, "Shorten a step's direction to this length, so that none can diverge. 0: off.", ge=0)
    batch: int = _setting(128, "Rows in a step.", ge=2, le=65536)
    steps: int = _setting(40, "Steps in a round; more on large data, up to `max_steps`.", ge=1, le=100_000)
    max_steps: int = _setting(400, "Most steps in a round on large data.", ge=1, le=100_000)
    epochs: int = _setting(0, "Passes over a site's rows in a round, in place of `steps`. 0: use steps.", ge=0, le=1000)
    min_epochs: int = _setting(0, "Each site draws its epochs between this and `epochs`. 0: all run `epochs`.", ge=0)
    patience: int = _setting(0, "End a site's round after this many epochs without a lower validation loss.", ge=0)

    # Rounds
    rounds: int = _setting(150, "Rounds to run.", ge=1, le=100_000)
    round_patience: int = _setting(0, "End the run after this many rounds without a lower validation loss.", ge=0)
    algorithm: Literal["scaffold", "fedavg", "fedprox", "fednova"] = _setting("scaffold", "How drift is handled.")
    mu: float = _setting(0.001, "Strength of FedProx's pull toward the global model.", ge=0)
    site_fraction: float = _setting(1, "Share of the sites that train in a round.", gt=0, le=1)
    weighting: Literal["rows", "equal", "dswa"] = _setting("rows", "How much a site's update counts.")
    max_weight: int = _setting(1_000_000, "No site counts for more rows than this.", ge=1)
    server: Literal["nesterov", "sgd", "adam", "yogi"] = _setting(
        "nesterov", "The coordinator's optimiser. `adam` is A-FedOpt."
    )
    server_rate: float = _setting(1, "Its learning rate. About 0.01 suits `adam` and `yogi`.", gt=0)
    server_momentum: float = _setting(0.7, "Its momentum.", ge=0, lt=1)
    rollback: float = _setting(0.3, "Undo a round that loses this much binary validation accuracy.", gt=0, le=1)
    buffer: int = _setting(0, "Asynchronous rounds: update once this many replies are in. 0: wait for all.", ge=0)
    top_k: float = _setting(1, "Share of an update's values that is sent; the rest waits for later rounds.", gt=0, le=1)
    quantise: bool = _setting(False, "Send updates in 8 bits.")

    # Each site's detector
    hybrid: Literal["own", "ensemble"] = _setting(
        "own", "Mix the global model with the site's own, or with the mean of all sites' (simulation only)."
    )
    hybrid_steps: int = _setting(300, "Fine-tuning steps for a site's own model. 0: the global model alone.", ge=0)
    alert_fpr: float = _setting(0.001, "Share of benign flows that may raise an alert.", gt=0, lt=1)
    score_digits: int = _setting(0, "Gradient masking: round scores to this many decimals. 0: off.", ge=0, le=6)

    # Privacy and attacks
    aggregation: Literal["plain", "masked", "encrypted"] = _setting(
        "plain", "`masked` is secure aggregation. `encrypted` is CKKS (simulation only)."
    )
    mask_threshold: float = _setting(0.6, "Share of a masked sum's sites that must stay to its end.", gt=0.5, le=1)
    epsilon: float = _setting(0, "Per-record differential privacy for all that a site sends. 0: off.", ge=0)
    delta: float = _setting(1e-5, "The delta that goes with `epsilon`.", gt=0, lt=1)
    sampling: float = _setting(0.08, "Under `epsilon`, the chance that a row is in a step.", gt=0, le=1)
    row_clip: float = _setting(1, "Under `epsilon`, the longest gradient that a row may have.", gt=0)
    update_clip: float = _setting(0, "A site shortens its update to this length. 0: off.", ge=0)
    update_noise: float = _setting(0, "Gaussian noise on each update value, times `update_clip`. No epsilon.", ge=0)
    screen: Literal["none", "krum", "subset", "outliers"] = _setting(
        "none", "Leave replies out: by Multi-Krum, at random, or those that stand out from the rest."
    )
    norm_clip: float = _setting(0, "The coordinator shortens updates to this many median lengths. 0: off.", ge=0)
    combiner: Literal["mean", "median", "trimmed"] = _setting("mean", "How the remaining updates become one.")
    buckets: int = _setting(1, "Average random groups of this many updates before the combiner.", ge=1)
    hostile: float = _setting(
        0.2, "Share of sites, at least one, that `screen` and `trimmed` take as hostile.", gt=0, lt=0.5
    )
    adversarial: float = _setting(0, "FGSM strength in training, in units of the encoded inputs. 0: off.", ge=0)

    @property
    def needs_labels(self) -> bool:
        return self.model not in ("autoencoder", "vae")

    @property
    def needs_single_replies(self) -> bool:
        return self.screen != "none" or self.combiner != "mean" or self.norm_clip > 0

    @property
    def sends_change_per_step(self) -> bool:
        """So that a site which runs longer does not count for more."""
        return self.algorithm in ("fednova", "scaffold")

    @property
    def compressed(self) -> bool:
        return self.top_k < 1 or self.quantise

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        for conflict in CONFLICTS:
            if conflict.holds(self):
                raise ValueError(f"{conflict.one} cannot go with {conflict.other}: {conflict.reason}")
        return self

    def changed(self, **settings: Any) -> "Recipe":
        return Recipe(**(self.model_dump() | settings))
