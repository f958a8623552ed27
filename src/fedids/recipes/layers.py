"""The settings that a network's architecture is built from. The architectures themselves are in `fedids.models`."""

from typing import Annotated, ClassVar

from pydantic import Field

from fedids.recipes.groups import Group, Slot, setting


class Layers(Group):
    """The network's shape.

    A model of one's own that has more settings keeps a subclass of this as its attribute `Settings`.
    """

    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = setting(
        (128, 64), "Layer widths. The Transformer has one block for each, as its feed-forward width.", max_length=16
    )
    batch_norm: bool = setting(False, "Batch normalisation in the hidden layers.")
    dropout: float = setting(0, "Share of hidden units dropped in training.", ge=0, lt=1)

    # Whether the model learns to reproduce normal flows, and so needs no labels.
    reconstructs: ClassVar[bool] = False


class Reconstructing(Layers):
    reconstructs = True


ARCHITECTURES = Slot(
    key="model",
    default="mlp",
    parts={
        "mlp": Layers,
        "cnn": Layers,
        "lstm": Layers,
        "transformer": Layers,
        "autoencoder": Reconstructing,
        "vae": Reconstructing,
    },
    base=Layers,
)


def reconstructs(model: object) -> bool:
    return ARCHITECTURES.named(model).reconstructs
