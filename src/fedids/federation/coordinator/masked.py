"""The coordinator's side of a masked sum. It relays what sites seal for each other, and learns only the sum."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedids.federation.coordinator.hidden import MALFORMED, WRONG_LAYOUT, HiddenSum, NoSum
from fedids.federation.privacy import fixed_point, masks, shamir
from fedids.federation.protocol.masking import (
    FEWEST,
    Begin,
    Confirm,
    Keys,
    Mask,
    Masked,
    Revealed,
    Roster,
    Sealed,
    Share,
    Unmask,
    floor,
    lays_bare,
    needed,
)
from fedids.federation.protocol.messages import Message, Summed
from fedids.federation.protocol.transport import Transport
from fedids.learners.sums import Expected, Total
from fedids.recipes.schema import Recipe


@dataclass(frozen=True)
class MaskedSums:
    transport: Transport
    recipe: Recipe
    # The size of the federation, from which every site works out the floor of a sum.
    sites: int
    # With it, a site whose keys the others would refuse is left out before it can stop the sum.
    roster: Roster | None = None

    def total(self, tasks: Mapping[str, Summed], expected: Expected) -> Total:
        return HiddenSum(self.transport, tuple(tasks), expected).run(lambda hidden: self._total(hidden, tasks))

    def fewest(self, share: float) -> int:
        return floor(self.recipe, self.sites, share)

    def _total(self, hidden: HiddenSum, tasks: Mapping[str, Summed]) -> Total:
        hidden.require(tasks, FEWEST)
        quorum = needed(next(iter(tasks.values())), len(tasks), self.sites)
        hidden.require(tasks, quorum)
        keys = self._gather_keys(hidden, tasks)
        hidden.require(keys, quorum)

        shared = _relay(hidden, Share(keys=keys), keys, 2 * shamir.SHARE_BYTES)
        hidden.require(shared, quorum)

        words = np.zeros(fixed_point.length(hidden.expected.template), fixed_point.WORD)
        survivors = []
        asked = {site: Mask(boxes=boxes) for site, boxes in shared.items()}
        for site, reply in hidden.ask(asked, Masked, lambda _, reply: hidden.words_fault(reply.words)):
            words += reply.words
            survivors.append(site)
        enough = max([quorum, *(keys[site].needs for site in survivors)])
        hidden.require(survivors, enough)
        if lays_bare(keys, survivors):
            raise NoSum("only one site has rows for a sum, which would hide nothing")

        # From here on a site that is lost is still counted: the others hold what it takes to lift its mask.
        confirmed = _relay(hidden, Confirm(survivors=tuple(survivors)), survivors, 0)
        hidden.require(confirmed, enough)

        secrets = _recover(hidden, confirmed, shared, enough)
        lifted = [(secrets.pop(site), False) for site in survivors]
        public = {site: keys[site].mask_key for site in survivors}
        for site, secret in secrets.items():
            lifted += masks.pair_masks(site, X25519PrivateKey.from_private_bytes(secret), public)
        masks.apply_masks(words, lifted)
        return hidden.total(words, survivors)

    def _gather_keys(self, hidden: HiddenSum, tasks: Mapping[str, Summed]) -> dict[str, Keys]:
        begun = {site: Begin(task=task, cohort=hidden.cohort) for site, task in tasks.items()}
        layout = fixed_point.layout(hidden.expected.template)
        probe = X25519PrivateKey.generate()

        def fault(site: str, keys: Keys) -> str | None:
            if self.roster is not None and not keys.signed_by(site, begun[site].terms(), self.roster):
                return "its keys do not match the roster"
            try:
                masks.agree(probe, keys.mask_key)
                masks.agree(probe, keys.channel_key)
            except ValueError:
                return MALFORMED
            if keys.layout != layout:
                return WRONG_LAYOUT
            return MALFORMED if keys.needs > len(tasks) else None

        return dict(hidden.ask(begun, Keys, fault))


def _fault(parts: Mapping[str, bytes], names: set[str], size: int) -> str | None:
    return None if parts.keys() == names and set(map(len, parts.values())) == {size} else MALFORMED


def _relay(hidden: HiddenSum, task: Message, sites: Collection[str], size: int) -> dict[str, dict[str, bytes]]:
    """Each site seals `size` bytes for every other. Returns what has come for each of those that did."""
    replies = hidden.ask(
        dict.fromkeys(sites, task),
        Sealed,
        lambda site, reply: _fault(reply.boxes, set(sites) - {site}, size + masks.TAG_BYTES),
    )
    sent = {site: reply.boxes for site, reply in replies}
    return {site: {sender: boxes[site] for sender, boxes in sent.items() if sender != site} for site in sent}


def _recover(
    hidden: HiddenSum, confirmed: Mapping[str, dict[str, bytes]], owners: Collection[str], enough: int
) -> dict[str, bytes]:
    """One secret of each site that shared: its own seed if it survived, else its mask key."""
    asked = {site: Unmask(boxes=boxes) for site, boxes in confirmed.items()}
    replies = dict(hidden.ask(asked, Revealed, lambda _, reply: _fault(reply.shares, set(owners), shamir.SHARE_BYTES)))
    hidden.require(replies, enough)
    held = [(point, replies[site].shares) for point, site in enumerate(hidden.cohort, 1) if site in replies][:enough]
    return {owner: shamir.combine({point: shares[owner] for point, shares in held}) for owner in owners}
