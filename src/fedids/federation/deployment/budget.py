"""Which privacy ledger a run is charged to, and how long a site's budget will last."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedids.federation.privacy.accounting import Ledger, epsilon_of, noise_for, planned_cost, runs_within
from fedids.federation.site.policy import POLICY, Policy
from fedids.federation.transport.flare.offer import Declining
from fedids.recipes.schema import Recipe

SPENDING = "privacy.safetensors"
# Charges that come one by one may add up to a hair more than their plan.
_ROUNDING = 1.001


class Balance(NamedTuple):
    """The epsilon of all that a kit has been charged for. Without a budget in the policy, the rest is None."""

    spent: float
    budget: float | None
    runs_left: int | None


def ledger_for(kit: Path, policy: Policy, recipe: Recipe, working: Path | None) -> Ledger | None:
    """A policy's budget is for all runs, so its ledger is in the kit.

    Without one, a run keeps to its recipe's epsilon. Its ledger is in `working`, or for a cycle in the kit too, so that
    the site can tell what all cycles come to.
    """
    if policy.epsilon:
        return Ledger(policy.epsilon, policy.delta, kit / SPENDING)
    if not recipe.private:
        return None
    if working:
        return Ledger(recipe.privacy.epsilon, recipe.privacy.delta, working / SPENDING)
    after = epsilon_of(_spent(kit) + _cost(recipe), recipe.privacy.delta)
    return Ledger(after * _ROUNDING, recipe.privacy.delta, kit / SPENDING)


def check_affordable(kit: Path, policy: Policy, recipe: Recipe) -> None:
    """Before a run's first task. A site that ran dry halfway would have paid for nothing."""
    if policy.epsilon and (after := epsilon_of(_spent(kit) + _cost(recipe), policy.delta)) > policy.epsilon:
        raise Declining(
            b"budget",
            f"This run would bring the site's epsilon to {after:.2f}, and {kit / POLICY} allows "
            f"{policy.epsilon:g}. Ask for a smaller epsilon, or raise the budget.",
        )


def balance(kit: Path, policy: Policy, recipe: Recipe) -> Balance:
    """`recipe` is a private one, and stands for the runs to come."""
    spent = _spent(kit)
    delta = policy.delta if policy.epsilon else recipe.privacy.delta
    epsilon = epsilon_of(spent, delta) if spent.any() else 0.0
    if not policy.epsilon:
        return Balance(epsilon, None, None)
    return Balance(epsilon, policy.epsilon, runs_within(policy.epsilon, delta, spent, _cost(recipe)))


def _spent(kit: Path) -> np.ndarray:
    return Ledger(0, 0, kit / SPENDING).spending.total()


def _cost(recipe: Recipe) -> np.ndarray:
    return planned_cost(recipe, noise_for(recipe))
