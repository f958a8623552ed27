"""Whether a site may accept an offer, by its own policy and its own roster."""

import logging

from fedids.federation.protocol.masking import floor
from fedids.federation.site.policy import POLICY, Policy
from fedids.federation.transport.flare.kits import ROSTER, Kit
from fedids.federation.transport.flare.offer import Declining, Offer
from fedids.recipes.schema import missing_parts
from fedids.wording import listed

log = logging.getLogger("fedids")


def check_terms(offer: Offer, kit: Kit, policy: Policy) -> None:
    """Raises Declining."""
    # An offer only names its parts. Their code is what this site's operator has loaded, or nothing.
    named = offer.recipe.flat()
    if missing := [f"{slot.key}={slot.name_in(named)[:60]!a}" for slot in missing_parts(named)]:
        raise Declining(
            b"parts",
            f"The run needs {' and '.join(missing)}, which is not built in. "
            "If you have its code and trust it, name that file with --module.",
        )
    if objection := policy.objection(offer.recipe, offer.quorum):
        raise Declining(b"policy", f"{kit.folder / POLICY} refuses this run: {objection}")
    if offer.recipe.summing.aggregation != "masked":
        return
    own = kit.roster.sites
    path = kit.folder / ROSTER
    if unknown := sorted(site for site, _ in offer.sites.items() - own.items()):
        raise Declining(
            b"roster",
            f"The run has sites that {path} does not pin: {unknown[:12]!a}. "
            "If you trust them, copy in the federation's current roster.",
        )
    # The floor follows from this site's own roster, so that a coordinator cannot lower it by leaving sites out.
    least = floor(offer.recipe, len(own))
    if least > offer.quorum:
        stale = (
            f"The run lacks {listed(sorted(own.keys() - offer.sites.keys())) or 'no site'} of {path}, by which this "
            f"site unmasks no sum over fewer than {least}. If they have left, copy in the federation's current roster."
        )
        if least > len(offer.sites):
            raise Declining(b"roster", stale)
        log.warning(stale)
