"""What a study's file may hold."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fedids.research.attacks.poisoning import Poison
from fedids.research.splits import Split

Settings = dict[str, Any]
Choices = dict[str, Annotated[list[Any], Field(min_length=1)]]
# A lone one needs no brackets.
Several = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Source(_Table):
    """One entry of [data]."""

    path: Annotated[Several, Field(min_length=1)]
    # Its official test files. Without any, test rows are taken from `path`.
    test: Several = ()
    label: str | None = None
    benign: str | None = None
    rules: str | None = None
    keep_leaks: bool = False
    # Its own values of settings that the variant does not set. The last three hold where it is the only source.
    split_file: Several = ()
    sites: int | None = None
    split: str | None = None
    train_share: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_paths(cls, value: Any) -> Any:
        """A source may be written as just its path or paths."""
        return value if isinstance(value, dict) else {"path": value}


class Protocol(_Table):
    """The settings that are not a recipe's."""

    regime: Literal["in-domain", "across", "leave-one-out", "combined", "leave-one-attack-out"] = "in-domain"
    data: Several = ()
    attacks: Several = ()
    classes: Literal["binary", "family", "four-families", "category", "attack"] = "category"
    sites: int = Field(10, ge=1)
    split: str = "iid"
    split_file: Several = ()
    test_fraction: float = Field(0.2, gt=0, lt=1)
    train_share: float = Field(1, gt=0, le=1)
    folds: int = Field(1, ge=1, le=100)
    balance: Literal["none", "binary", "classes"] = "none"
    baselines: tuple[Literal["pooled", "matched", "local", "ensemble", "trees"], ...] = ()
    fine_tune: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()
    poison: str = ""
    slow_fraction: float = Field(0, ge=0, le=1)
    slowness: float = Field(5, ge=1)

    @property
    def transfers(self) -> bool:
        """Whether detectors are scored on data sets that they did not train on."""
        return self.regime in ("across", "leave-one-out")

    @property
    def deals(self) -> bool:
        """Whether one data set is dealt to simulated sites. Otherwise each data set is a site."""
        return self.regime in ("in-domain", "across", "leave-one-attack-out")

    @model_validator(mode="after")
    def _check(self) -> Self:
        Split.parse(self.split)
        if self.poison:
            Poison.parse(self.poison)
        if (self.transfers or not self.deals) and len(set(self.data)) < 2:
            raise ValueError(f"regime={self.regime} needs at least two data sets. Add one to [data]")
        if self.transfers and self.classes not in ("family", "four-families"):
            raise ValueError(f"regime={self.regime} compares families. Set classes to family or four-families")
        if self.regime == "leave-one-attack-out" and self.classes in ("binary", "four-families"):
            raise ValueError(f"regime={self.regime} leaves out a class. Set classes to family, category or attack")
        return self


class Variant(_Table):
    """One entry of [variants]. Any key but these three is a setting."""

    model_config = ConfigDict(extra="allow")
    grid: Choices = {}
    search: Choices = {}
    draws: Annotated[int, Field(ge=0)] = 0

    @property
    def settings(self) -> Settings:
        """Those that have one value."""
        return self.model_extra or {}


# What a variant may hold besides a recipe's settings.
VARIANT_KEYS = frozenset({"recipe", *Protocol.model_fields, *Variant.model_fields})


class Study(_Table):
    title: str
    about: str = ""
    # Files or importable modules that register parts of the user's own.
    modules: Several = ()
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)] = [0]
    metric: Literal["macro_f1", "accuracy", "binary_macro_f1", "binary_accuracy", "binary_f1"] = "macro_f1"
    detector: Literal["global", "hybrid"] = "global"
    target: float = Field(0.95, gt=0, le=1)
    target_on: Literal["binary", "classes"] = "binary"
    links: list[Annotated[float, Field(gt=0)]] = []
    data: Annotated[dict[str, Source], Field(min_length=1)]
    settings: Settings = {}
    variants: Annotated[dict[str, Variant], Field(min_length=1)] = {"default": Variant()}
    # What --full changes.
    full: Settings = {}
