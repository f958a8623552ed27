"""From the sites' descriptions to the fields and classes that they all use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fedids.errors import InputError
from fedids.federation.protocol.messages import PROTOCOL, Description
from fedids.fields import ATTACK, BEHAVIOUR, BENIGN, CONTEXT, ENRICHED, SHARED, Field, distinct_classes
from fedids.learners.interface import Plan
from fedids.recipes.schema import Recipe
from fedids.wording import listed


def agree(descriptions: Mapping[str, Description], recipe: Recipe, seed: int) -> Plan:
    for site, description in descriptions.items():
        if description.protocol != PROTOCOL:
            raise InputError(
                f"{site} speaks protocol {description.protocol} and the coordinator {PROTOCOL}. "
                "Upgrade the one with the older protocol."
            )
    fields = agree_fields({f"{site} ({d.format})": d.fields for site, d in descriptions.items()}, recipe)
    classes = _agree_classes({name for d in descriptions.values() for name in d.classes}, recipe)
    families = {name: family for d in descriptions.values() for name, family in d.families.items() if name in classes}
    return Plan(recipe=recipe, seed=seed, fields=fields, classes=classes, families=families)


def agree_fields(offers: Mapping[str, Sequence[Field]], recipe: Recipe) -> tuple[Field, ...]:
    """A format's own fields if every site has that format, else the shared quantities; and host context."""
    by_key = [{field.key: field for field in fields} for fields in offers.values()]
    common = [_merge([own[key] for own in by_key]) for key in sorted(set.intersection(*map(set, by_key)))]
    if recipe.data.planted:
        return tuple(field for field in common if field.group == BEHAVIOUR)
    own = (
        [field for field in common if field.group not in (SHARED, *ENRICHED)] if recipe.data.features == "auto" else []
    )
    chosen = own or [field for field in common if field.group == SHARED]
    if not chosen:
        examples = "; ".join(
            f"{site} has {', '.join(field.name for field in fields[:6]) or 'none'}"
            for site, fields in list(offers.items())[:4]
        )
        wanted = "shared quantity" if recipe.data.features == "shared" else "feature"
        raise InputError(f"There is no {wanted} that every site has: {examples}. Train on sources of one format.")
    return (*chosen, *(field for field in common if field.group == CONTEXT and recipe.data.host_context))


def _merge(fields: Sequence[Field]) -> Field:
    vocabularies = {field.vocabulary for field in fields if field.vocabulary is not None}
    if len(vocabularies) <= 1:
        return replace(fields[0], vocabulary=next(iter(vocabularies), None))
    return replace(fields[0], vocabulary=tuple(sorted({word for words in vocabularies for word in words})))


def _agree_classes(names: set[str], recipe: Recipe) -> tuple[str, ...]:
    if not recipe.needs_labels:
        return BENIGN, ATTACK
    if recipe.private:
        return named_classes(recipe)
    check_classes(names)
    return named_classes(recipe) if recipe.data.class_names else distinct_classes((BENIGN, *sorted(names)))


def named_classes(recipe: Recipe) -> tuple[str, ...]:
    """The classes that the recipe alone gives."""
    return distinct_classes((BENIGN, *recipe.data.class_names, ATTACK))


def check_classes(names: set[str]) -> None:
    if not names:
        raise InputError(
            "No site has labelled flows. Name the label column with --label, label flows with --rules, or train "
            "without labels: with --recipe behaviour on sensor logs, or with --recipe autoencoder on any table."
        )
    if BENIGN not in names or len(names) == 1:
        if BENIGN in names:
            remedy = "Add attack flows, or use --recipe autoencoder."
        else:
            remedy = "Add benign flows, or name the normal class with --benign."
        raise InputError(
            f"The labels hold only {listed(sorted(names))}, so there is one class only or no normal traffic. {remedy}"
        )
