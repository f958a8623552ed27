"""Both ends of a simulation's sums, as its recipe asks for them."""

from collections.abc import Callable, Mapping

from fedids.errors import InputError
from fedids.federation.coordinator.encrypted import EncryptedSums
from fedids.federation.coordinator.masked import MaskedSums
from fedids.federation.coordinator.sums import PlainSums, Summer
from fedids.federation.privacy.encrypted import Key
from fedids.federation.protocol.masking import FEWEST
from fedids.federation.protocol.messages import Answer
from fedids.federation.protocol.transport import Transport
from fedids.federation.site.encrypting import Encrypting
from fedids.federation.site.masking import Masking
from fedids.recipes.schema import Recipe


def hide(answers: Mapping[str, Answer], recipe: Recipe) -> tuple[dict[str, Answer], Callable[[Transport], Summer]]:
    """The sites' answers, wrapped for one run, and a way to sum them over a transport to those."""
    aggregation = recipe.summing.aggregation
    sites = len(answers)
    if aggregation == "plain":
        return dict(answers), PlainSums
    if sites < FEWEST:
        raise InputError(
            f"aggregation={aggregation} needs at least {FEWEST} sites, not {sites}: a smaller sum "
            "hides nothing. Add sites, or set aggregation=plain."
        )
    if aggregation == "masked":
        masked: dict[str, Answer] = {name: Masking(name, answer, sites).answer for name, answer in answers.items()}
        return masked, lambda transport: MaskedSums(transport, recipe, sites)
    secret = Key.generate()
    public = secret.public()
    encrypted: dict[str, Answer] = {name: Encrypting(name, answer, secret).answer for name, answer in answers.items()}
    return encrypted, lambda transport: EncryptedSums(transport, public)
