"""What a site's training minimises: the interface of a loss, and the built-in one.

Arrays here are JAX's, but a recipe must load without JAX, so nothing here imports it.
"""

from typing import Any, ClassVar, Protocol

from fedids.recipes.groups import Group, Slot, setting


class Pass(Protocol):
    """One set of weights, and what it makes of the batch. Only what a loss uses is computed."""

    @property
    def weights(self) -> Any:
        """All that is learnt, as one vector."""

    @property
    def outputs(self) -> Any:
        """Each row's logits, benign first, with `logit_adjustment` added. For an autoencoder, its copy of the row."""

    @property
    def features(self) -> Any:
        """Each row's input to the model's last `Dense` layer."""


class Batch(Protocol):
    """The rows of one step, and the models that a loss may compare."""

    @property
    def inputs(self) -> Any:
        """The encoded rows."""

    @property
    def labels(self) -> Any:
        """Each row's class. 0 is benign."""

    @property
    def local(self) -> Pass:
        """The model that is being trained. Gradients flow through it alone."""

    @property
    def shared(self) -> Pass:
        """The global model that the round began with."""

    @property
    def previous(self) -> Pass:
        """This site's model at the end of its last counted round, or at first the global one. It needs `remembers`."""

    @property
    def site_counts(self) -> Any:
        """This site's training rows of each class. Under `epsilon` they are secret, and `class_counts` stand in."""

    @property
    def class_counts(self) -> Any:
        """The training rows of each class at all sites."""

    @property
    def round(self) -> Any:
        """Counted from 1. A hybrid is fine-tuned as if in the last round."""

    def standard(self, outputs: Any = None) -> Any:
        """Each row's cross-entropy, or an autoencoder's squared error: of `local.outputs`, or of these instead."""


class Loss(Group):
    """A subclass has its settings as fields, and defines `rows`."""

    loss: str = setting("standard", "`standard` (cross-entropy, or an autoencoder's error), or a registered name.")

    # Whether sites keep their last model for `batch.previous`.
    remembers: ClassVar[bool] = False
    # Whether it only makes sense in a federation. Baselines then train with the standard loss.
    between_sites: ClassVar[bool] = False

    def rows(self, batch: Batch) -> Any:
        """One loss for each row. JAX traces and compiles this, so write it with `jax.numpy`."""
        raise NotImplementedError


class Standard(Loss):
    focal: float = setting(0, "Gamma of the focal loss. 0: cross-entropy.", ge=0)

    def rows(self, batch: Batch) -> Any:
        losses = batch.standard()
        if not self.focal:
            return losses
        jnp = losses.__array_namespace__()
        return losses * jnp.maximum(-jnp.expm1(-losses), 1e-12) ** self.focal


LOSSES = Slot(key="loss", default="standard", parts={"standard": Standard}, base=Loss)
