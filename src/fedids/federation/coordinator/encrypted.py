"""The coordinator's side of an encrypted sum: it adds ciphertexts that it cannot read, and a site decrypts the sum."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedids.federation.coordinator.hidden import MALFORMED, WRONG_LAYOUT, HiddenSum, NoSum
from fedids.federation.privacy import fixed_point
from fedids.federation.privacy.encrypted import Key
from fedids.federation.protocol.masking import FEWEST, Decrypt, Decrypted, Encrypt, Encrypted
from fedids.federation.protocol.messages import Summed
from fedids.federation.protocol.transport import Transport
from fedids.learners.sums import Expected, Total


@dataclass(frozen=True)
class EncryptedSums:
    transport: Transport
    public: Key

    def total(self, tasks: Mapping[str, Summed], expected: Expected) -> Total:
        return HiddenSum(self.transport, tuple(tasks), expected).run(lambda hidden: self._total(hidden, tasks))

    def fewest(self, share: float) -> int:
        return FEWEST

    def _total(self, hidden: HiddenSum, tasks: Mapping[str, Summed]) -> Total:
        hidden.require(tasks, FEWEST)
        layout = fixed_point.layout(hidden.expected.template)
        length = fixed_point.length(hidden.expected.template)
        asked = {site: Encrypt(task=task, sites=len(tasks)) for site, task in tasks.items()}
        added: list = []
        counted = []
        for site, reply in hidden.ask(asked, Encrypted, lambda _, r: WRONG_LAYOUT if r.layout != layout else None):
            try:
                vectors = self.public.load(reply.blocks, length)
                added = [a + b for a, b in zip(added, vectors, strict=True)] if added else vectors
                counted.append(site)
            except ValueError:
                hidden.lost[site] = MALFORMED
        hidden.require(counted, FEWEST)

        task = Decrypt(blocks=tuple(vector.serialize() for vector in added), length=length)
        for site in counted:
            if opened := dict(hidden.ask({site: task}, Decrypted, lambda _, reply: hidden.words_fault(reply.words))):
                return hidden.total(opened[site].words, counted)
        raise NoSum("no site decrypted the sum")
