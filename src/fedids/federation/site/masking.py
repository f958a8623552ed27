"""A site's side of a masked sum. It trusts nothing that the coordinator says about the other sites."""

import hashlib
import logging
import os
from collections.abc import Collection, Generator
from pathlib import Path
from typing import Any, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedids.federation.privacy import fixed_point, shamir
from fedids.federation.privacy.masks import Channel, agree, apply_masks, pair_masks
from fedids.federation.protocol.masking import (
    FEWEST,
    Begin,
    Confirm,
    Keys,
    Mask,
    Masked,
    MaskingTask,
    Revealed,
    Roster,
    Sealed,
    Share,
    Unmask,
    lays_bare,
    needed,
    threshold,
)
from fedids.federation.protocol.messages import Answer, Message, Planned, Refusal, Sums
from fedids.federation.site.unmasked import Unmasked
from fedids.wording import counted

log = logging.getLogger("fedids")

_SHARES, _CONFIRMATION = 0, 1
_Steps = Generator[tuple[Message | None, type | None], Any, None]


class _Refused(Exception):
    def __init__(self, why: str, reason: Literal["policy", "replay", "error"] = "policy"):
        super().__init__(why)
        self.reason = reason


class Masking:
    """Wraps a site's `answer`. With `identity` and `roster`, keys are signed and the other sites' are checked.

    `sites` is the size of the federation as this site knows it. No sum over too small a part of it is unmasked.
    """

    def __init__(
        self,
        name: str,
        answer: Answer,
        sites: int,
        *,
        ledger: Path | None = None,
        identity: Ed25519PrivateKey | None = None,
        roster: Roster | None = None,
        min_sites: int = FEWEST,
    ):
        if (identity is None) != (roster is None):
            raise ValueError("an identity and a roster go together")
        self._name = name
        self._answer = answer
        self._sites = sites
        self._ledger = Unmasked(ledger)
        self._identity = identity
        self._roster = roster
        self._min_sites = min_sites
        # Unlike a mask key this one is never revealed, so it and the secrets agreed with it can serve every sum.
        self._channel_key = X25519PrivateKey.generate()
        self._agreed: dict[str, tuple[bytes, bytes]] = {}
        # The sum in progress, and the only kind of task that may continue it.
        self._waiting: tuple[_Steps, type] | None = None

    def answer(self, task: Message) -> Message | None:
        if not isinstance(task, MaskingTask):
            bare = isinstance(task, Planned) and task.plan.recipe.summing.aggregation == "masked"
            return Refusal(reason="policy") if bare else self._answer(task)
        # Whatever goes wrong from here on ends the sum, so no step is answered twice.
        waiting = self._waiting
        self._waiting = None
        try:
            if isinstance(task, Begin):
                steps: _Steps = self._take_part(task)
                reply, following = next(steps)
            elif waiting and isinstance(task, waiting[1]):
                steps = waiting[0]
                reply, following = steps.send(task)
            else:
                raise _Refused("a step came out of turn", "error")
        except _Refused as refused:
            log.warning("%s leaves a masked sum: %s.", self._name, refused)
            return Refusal(reason=refused.reason)
        self._waiting = (steps, following) if following else None
        return reply

    def _take_part(self, begin: Begin) -> _Steps:
        """Yields each reply with the kind of task that must follow it, and is sent that task."""
        me, task = self._name, begin.task
        points = {site: point for point, site in enumerate(begin.cohort, 1)}
        quorum = threshold(task.plan.recipe, len(begin.cohort))
        needs = max(needed(task, len(begin.cohort), self._sites), self._min_sites)
        self._check_sites(begin.cohort, points, needs)
        if self._ledger.is_spent(task):
            raise _Refused("it has helped to unmask this step before", "replay")
        reply = self._answer(task)
        if not isinstance(reply, Sums):
            yield reply, None
            return
        try:
            words = fixed_point.encode(reply.sums, len(points))
        except ValueError as error:
            raise _Refused(str(error), "error") from error
        seed = os.urandom(shamir.SECRET_BYTES)
        mask_key = X25519PrivateKey.generate()
        terms = begin.terms() if self._identity else b""
        own = self._keys(mask_key, reply, needs, terms)

        keys: dict[str, Keys] = (yield own, Share).keys
        self._check_sites(keys, points, needs)
        channels = self._channels(keys, own, terms)
        at = [points[site] for site in keys]
        halves = shamir.split(seed, needs, at), shamir.split(mask_key.private_bytes_raw(), quorum, at)
        shares = {site: first + second for site, first, second in zip(keys, *halves, strict=True)}
        boxes = {peer: channel.seal(_SHARES, shares[peer]) for peer, channel in channels.items()}

        boxes = (yield Sealed(boxes=boxes), Mask).boxes
        self._check_sites([me, *boxes], keys, needs)
        held = {me: shares[me]} | {peer: _open_shares(channels[peer], box) for peer, box in boxes.items()}
        try:
            masks = pair_masks(me, mask_key, {peer: keys[peer].mask_key for peer in boxes})
        except ValueError as error:
            raise _Refused("a site's mask key is unusable") from error
        apply_masks(words, [(seed, True), *masks])

        survivors = (yield Masked(words=words), Confirm).survivors
        self._check_sites(survivors, held, needs)
        if lays_bare(keys, survivors):
            raise _Refused("only one site has rows for it")
        alive = set(survivors)
        view = hashlib.sha256(repr((sorted(held), sorted(alive))).encode()).digest()
        boxes = {peer: channels[peer].seal(_CONFIRMATION, b"", view) for peer in survivors if peer != me}

        told = (yield Sealed(boxes=boxes), Unmask).boxes
        agreeing = [peer for peer in boxes if channels[peer].open(_CONFIRMATION, told.get(peer, b""), view) is not None]
        if 1 + len(agreeing) < needed(task, len(begin.cohort), self._sites):
            raise _Refused("too few sites were told of the same survivors")
        if not self._ledger.claim(task, survivors):
            raise _Refused("it has helped to unmask this sum over other sites", "replay")
        # Both of a site's secrets would lay its reply bare.
        cut = shamir.SHARE_BYTES
        yield Revealed(shares={site: both[:cut] if site in alive else both[cut:] for site, both in held.items()}), None

    def _check_sites(self, sites: Collection[str], among: Collection[str], needs: int) -> None:
        distinct = set(sites)
        if len(distinct) != len(sites) or self._name not in distinct or not distinct.issubset(among):
            raise _Refused("the coordinator's list of sites does not follow from the step before")
        if len(sites) < needs:
            raise _Refused(f"it is over {counted(len(sites), 'site')}, and {needs} are needed")

    def _keys(self, mask_key: X25519PrivateKey, reply: Sums, needs: int, terms: bytes) -> Keys:
        mask, channel = (key.public_key().public_bytes_raw() for key in (mask_key, self._channel_key))
        keys = Keys(
            mask_key=mask, channel_key=channel, layout=fixed_point.layout(reply.sums), needs=needs, blank=reply.blank
        )
        if not self._identity:
            return keys
        return keys.replace(signature=self._identity.sign(keys.statement(self._name, terms)))

    def _channels(self, keys: dict[str, Keys], own: Keys, terms: bytes) -> dict[str, Channel]:
        if keys[self._name] != own:
            raise _Refused("the coordinator changed its keys")
        # It covers this site's new mask key, so nothing sealed for another sum opens in this one.
        context = hashlib.sha256(terms + repr(list(keys)).encode() + b"".join(k.mask_key for k in keys.values()))
        channels = {}
        for peer, theirs in keys.items():
            if peer == self._name:
                continue
            if self._roster is not None and not theirs.signed_by(peer, terms, self._roster):
                raise _Refused(f"{peer!r} is not on the roster, or did not sign its keys for the same task")
            channels[peer] = Channel.between(self._name, peer, self._secret(peer, theirs.channel_key), context.digest())
        return channels

    def _secret(self, peer: str, public: bytes) -> bytes:
        if peer not in self._agreed or self._agreed[peer][0] != public:
            try:
                self._agreed[peer] = public, agree(self._channel_key, public)
            except ValueError as error:
                raise _Refused("a site's channel key is unusable") from error
        return self._agreed[peer][1]


def _open_shares(channel: Channel, box: bytes) -> bytes:
    shares = channel.open(_SHARES, box)
    if shares is None or len(shares) != 2 * shamir.SHARE_BYTES:
        raise _Refused("another site's shares do not open", "error")
    return shares
