"""Two combiners. Try: fedids train DATA --out RUN --module combiners.py --recipe fedavg --set combiner=trust"""

import numpy as np

import fedids
from fedids.parts import Combiner, setting


class Trust(Combiner):
    """Weighs each site by how well its updates have agreed with the median update, over the rounds."""

    trust_memory: float = setting(0.8, "Share of a site's trust that is kept from round to round.", ge=0, lt=1)

    def combine(self, updates):
        each = updates.each
        median = np.median(each.updates, axis=0)
        lengths = np.linalg.norm(each.updates, axis=1) * np.linalg.norm(median)
        cosines = each.updates @ median / (lengths + 1e-12)
        for site, cosine in zip(each.sites, cosines, strict=True):
            earlier = updates.memory.get(site, cosine)
            updates.memory[site] = self.trust_memory * earlier + (1 - self.trust_memory) * cosine
        say = each.weights * [max(updates.memory[site], 0) for site in each.sites]
        return say @ each.updates / (say.sum() + 1e-12)


class SignVote(Combiner):
    """Moves a weight only where enough of the sites push it the same way. It needs only sums, so it can be masked."""

    sums_only = True
    agreement: float = setting(0.2, "The least size of the sites' mean sign, at which a weight moves.", ge=0, le=1)

    def measure(self, update):
        return {"signs": np.sign(update)}

    def combine(self, updates):
        return np.where(np.abs(updates.measures["signs"]) >= self.agreement, updates.mean, 0)


fedids.register_combiner("trust", Trust)
fedids.register_combiner("sign-vote", SignVote)
