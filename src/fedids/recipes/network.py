"""The settings of a neural network, by the part that each belongs to."""

from typing import Annotated, Literal

from pydantic import Field

from fedids.recipes.combiners import COMBINERS, Combiner, Mean
from fedids.recipes.groups import Group, LearnerSettings, setting
from fedids.recipes.layers import ARCHITECTURES, Layers
from fedids.recipes.losses import LOSSES, Loss, Standard
from fedids.recipes.network_rules import CONFLICTS, NEEDS


class Inputs(Group):
    """From raw values to the network's inputs."""

    encoding: Literal["piecewise", "zscore", "minmax"] = setting(
        "piecewise", "`piecewise` flags a missing value; the other two impute the mean or mode. Categories are one-hot."
    )
    edges: int = setting(12, "Quantile pieces per feature in the piecewise encoding.", ge=1, le=128)
    scaling: Literal["federation", "site", "ccfa"] = setting(
        "federation", "Whose statistics scale a site's values. `ccfa` maps its means and variances onto the whole's."
    )
    outliers: float = setting(0, "Drop training rows this many interquartile ranges past a quartile. 0: none.", ge=0)
    min_correlation: float = setting(0, "Drop inputs less correlated than this with the binary label.", ge=0, lt=1)
    selection: Literal["none", "forest", "rfe"] = setting(
        "none", "Keep the inputs with the best validation F1, ranked by a random forest once or recursively."
    )
    pca: float = setting(0, "Share of the variance that PCA keeps. 0: no PCA.", ge=0, le=1)
    smote: float = setting(0, "SMOTE raises each class to this share of the site's largest. 0: off.", ge=0, le=1)


class Minimising(Group):
    """What training minimises."""

    function: Annotated[Loss, LOSSES] = Field(default_factory=Standard)
    class_weights: float = setting(0, "Weigh a class by its inverse share to this power. 1: balanced.", ge=0, le=1)
    logit_adjustment: float = setting(0.45, "Times the log of class shares, added to the logits in training.", ge=0)
    adversarial: float = setting(0, "FGSM strength in training, in units of the encoded inputs. 0: off.", ge=0)


class Steps(Group):
    """A site's steps within a round."""

    optimiser: Literal["sgd", "adam"] = setting("sgd", "The sites' optimiser. It starts afresh each round.")
    rate: float = setting(0.3, "The sites' learning rate.", gt=0)
    output_rate: float = setting(
        0.2, "Share of that rate for the last layer, where sites' class mixes pull hardest.", gt=0
    )
    schedule: Literal["cosine", "inverse", "constant"] = setting(
        "cosine", "How the rate falls over the rounds. `inverse` halves it by the last."
    )
    momentum: float = setting(0, "Momentum of the sites' SGD.", ge=0, lt=1)
    weight_decay: float = setting(0, "L2 penalty.", ge=0)
    step_clip: float = setting(3, "Shorten a step's direction to this length, so that none can diverge. 0: off.", ge=0)
    batch: int = setting(128, "Rows in a step.", ge=2, le=65536)
    steps: int = setting(40, "Steps in a round; more on large data, up to `max_steps`.", ge=1, le=100_000)
    max_steps: int = setting(400, "Most steps in a round on large data.", ge=1, le=100_000)
    epochs: int = setting(0, "Passes over a site's rows in a round, in place of `steps`. 0: use steps.", ge=0, le=1000)
    min_epochs: int = setting(0, "Each site draws its epochs between this and `epochs`. 0: all run `epochs`.", ge=0)
    patience: int = setting(0, "End a site's round after this many epochs without a lower validation loss.", ge=0)


class Combining(Group):
    """How the sites' updates become the next model."""

    round_patience: int = setting(0, "End the run after this many rounds without a lower validation loss.", ge=0)
    algorithm: Literal["scaffold", "fedavg", "fedprox", "fednova"] = setting("scaffold", "How drift is handled.")
    mu: float = setting(0.001, "Strength of FedProx's pull toward the global model.", ge=0)
    site_fraction: float = setting(1, "Share of the sites that train in a round.", gt=0, le=1)
    weighting: Literal["rows", "equal", "dswa"] = setting("rows", "How much a site's update counts.")
    max_weight: int = setting(1_000_000, "No site counts for more rows than this. 0: no limit.", ge=0)
    server: Literal["nesterov", "sgd", "adam", "yogi"] = setting(
        "nesterov", "The coordinator's optimiser. `adam` is A-FedOpt."
    )
    server_rate: float = setting(1, "Its learning rate. About 0.01 suits `adam` and `yogi`.", gt=0)
    server_momentum: float = setting(0.7, "Its momentum.", ge=0, lt=1)
    rollback: float = setting(0.3, "Undo a round that loses this much binary validation accuracy.", gt=0, le=1)
    buffer: int = setting(0, "Asynchronous rounds: update once this many replies are in. 0: wait for all.", ge=0)

    @property
    def sends_change_per_step(self) -> bool:
        """Then a site which runs longer does not count for more."""
        return self.algorithm in ("fednova", "scaffold")

    @property
    def weight_limit(self) -> float:
        return self.max_weight or float("inf")


class Upload(Group):
    """What a site does to its update before sending it."""

    top_k: float = setting(1, "Share of an update's values that is sent; the rest waits for later rounds.", gt=0, le=1)
    quantise: bool = setting(False, "Send updates in 8 bits.")
    update_clip: float = setting(0, "A site shortens its update to this length. 0: off.", ge=0)
    update_noise: float = setting(0, "Gaussian noise on each update value, times `update_clip`. No epsilon.", ge=0)

    @property
    def compressed(self) -> bool:
        return self.top_k < 1 or self.quantise


class Defence(Group):
    """What the coordinator does against poisoned updates."""

    screen: Literal["none", "krum", "subset", "outliers"] = setting(
        "none", "Leave replies out: by Multi-Krum, at random, or those that stand out from the rest."
    )
    norm_clip: float = setting(0, "The coordinator shortens updates to this many median lengths. 0: off.", ge=0)
    combiner: Annotated[Combiner, COMBINERS] = Field(default_factory=Mean)
    hostile: float = setting(
        0.2, "Share of sites, at least one, that `screen` and `trimmed` take as hostile.", gt=0, lt=0.5
    )

    @property
    def needs_single_replies(self) -> bool:
        return self.screen != "none" or self.norm_clip > 0 or not self.combiner.sums_only

    def hostile_among(self, sites: int) -> int:
        return max(1, int(self.hostile * sites))


class OwnModel(Group):
    """The model that each site blends with the global one."""

    hybrid: Literal["own", "ensemble"] = setting(
        "own", "Mix the global model with the site's own, or with the mean of all sites' (simulation only)."
    )
    hybrid_steps: int = setting(300, "Fine-tuning steps for a site's own model. 0: the global model alone.", ge=0)
    hybrid_weight: float = setting(
        0, "The own model's share of every score, as in AnomLocal. 0: a site chooses, class by class.", ge=0, le=1
    )


# These only make sense between sites.
_BETWEEN_SITES = (
    *("site_fraction", "weighting", "buffer", "hybrid"),
    *Upload.settings(),
    *Defence.settings(),
)


class NetworkSettings(LearnerSettings):
    model: str = setting("mlp", "`mlp`, `cnn`, `lstm`, `transformer`, `autoencoder`, `vae`, or a registered name.")
    inputs: Inputs = Field(default_factory=Inputs)
    layers: Annotated[Layers, ARCHITECTURES] = Field(default_factory=Layers)
    loss: Minimising = Field(default_factory=Minimising)
    local: Steps = Field(default_factory=Steps)
    combining: Combining = Field(default_factory=Combining)
    upload: Upload = Field(default_factory=Upload)
    defence: Defence = Field(default_factory=Defence)
    own: OwnModel = Field(default_factory=OwnModel)

    conflicts = CONFLICTS
    needs = NEEDS

    def inherited(self) -> tuple[str, ...]:
        shape = (key for key in self.layers.flat() if key != "dropout")
        return *shape, "encoding", "edges", "scaling", "outliers", "min_correlation", "selection", "pca"

    def alone(self) -> "NetworkSettings":
        fields = self.settings()
        defaults = {key: fields[key].default for key in _BETWEEN_SITES}
        if self.loss.function.between_sites:
            defaults["loss"] = LOSSES.default
        if self.combining.server in ("adam", "yogi"):
            # A-FedOpt is a method of the federation. A baseline that had it would hide what it gains.
            defaults |= {"server": "sgd", "server_rate": 1, "server_momentum": 0}
        return self.changed(**defaults, algorithm="fedavg", hybrid_steps=0)

    def share_of_sites(self, question: str) -> float:
        return self.combining.site_fraction if question == "train" else 1
