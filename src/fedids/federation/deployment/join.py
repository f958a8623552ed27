"""A site's machine: check the connection and the data, answer tasks, and keep this site's own detector."""

import secrets
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from fedids.detection import runs
from fedids.detection.figures import RunMetrics
from fedids.errors import InputError
from fedids.federation.coordinator.state import Progress
from fedids.federation.deployment.member import MEMBERSHIP, WORKING, Member, Membership
from fedids.federation.deployment.timing import Rounds
from fedids.federation.fingerprints import LogStart
from fedids.federation.protocol.messages import Answer
from fedids.federation.site.holding import Holding
from fedids.federation.site.policy import POLICY, SentLog, load_policy
from fedids.federation.site.site import site_secret
from fedids.federation.site.unlabelled.choice import needs_planting
from fedids.federation.site.unlabelled.holding import Planting, site_holding
from fedids.federation.transport.flare.kits import COORDINATOR, KEY, Kit, load_kit
from fedids.federation.transport.flare.offer import LeftOut, Offer
from fedids.federation.transport.flare.site_end import SiteEnd
from fedids.federation.transport.flare.terms import check_terms
from fedids.files import locked
from fedids.flows.audit import announce
from fedids.flows.options import Reading
from fedids.flows.read import read_flows
from fedids.flows.table import Flows
from fedids.recipes.schema import Recipe

SENT = "sent.jsonl"


def join(
    kit_folder: Path,
    data: Sequence[str],
    out: Path,
    reading: Reading,
    test_fraction: float,
    seed: int | None = None,
    on_round: Callable[[Progress], None] = lambda progress: None,
) -> RunMetrics:
    """Goes on with `out` if an earlier join left it unfinished."""
    kit = site_kit(kit_folder)
    path = out / WORKING / MEMBERSHIP
    policy = load_policy(kit_folder / POLICY)
    secret = secrets.randbits(128) if seed is None else site_secret(seed, kit.name)
    membership = Membership.load(path) if path.exists() else Membership(key=kit.public_key, secret=secret)
    if membership.key != kit.public_key:
        raise InputError(f"{out} belongs to another kit. Choose a new folder for --out.")
    # An unfinished folder is this kit's own, so the kit's lock covers it.
    out_held = nullcontext() if path.exists() else runs.claimed(out)
    with kit_held(kit), out_held, SiteEnd(kit) as end:
        end.check(policy)
        flows = read_flows(list(data), reading)
        if membership.trained and membership.log and not membership.log.begins(flows):
            raise InputError(
                f"{out} was started on other flows than {flows.source}. Give the same log, which may have grown, "
                "or choose a new folder for --out."
            )
        # The recipe is not known yet, but logs without labels have attacks planted in them.
        audit = announce(kit.name, flows, needs_planting([flows]))
        membership = membership.replace(log=LogStart.of(flows))
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        membership.save(path, 0o600)

        def hold(recipe: Recipe) -> Holding:
            return site_holding(flows, recipe, test_fraction, membership.secret, planting=Planting(reading.home))

        rounds = Rounds(end, on_round)
        member = Member(kit, policy, flows, audit, path.parent, membership, rounds, hold, lambda it: it.write(out))

        def start(offer: Offer) -> Answer:
            check_terms(offer, kit, policy)
            return member.accept(offer).answer

        try:
            end.serve(start, SentLog(out / SENT))
        except LeftOut as error:
            raise explained(error, flows) from None
    shutil.rmtree(path.parent)
    if not (out / runs.MANIFEST).exists():
        raise InputError(
            f"The run finished before {kit.name} had built its detector. "
            "Ask for the coordinator's run, and build it from that with `fedids adapt`."
        )
    return runs.read_metrics(out)


def site_kit(folder: Path) -> Kit:
    kit = load_kit(folder)
    if kit.name == COORDINATOR:
        raise InputError(f"{folder} is the coordinator's kit. Give a site's, or use `coordinate`.")
    return kit


def kit_held(kit: Kit) -> AbstractContextManager[None]:
    return locked(kit.folder / KEY, f"Another join is using {kit.folder}. Stop that one first.")


def explained(error: LeftOut, flows: Flows) -> LeftOut:
    """The coordinator knows which fields are lacking, and only the site knows why."""
    return LeftOut(" ".join([str(error), f"This site read {flows.source} ({flows.format}).", *flows.notes]))
