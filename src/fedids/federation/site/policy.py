"""The site has the last word: the least that it accepts, and a log of all that it sent."""

import hashlib
import json
import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedids.errors import InputError, first_fault
from fedids.federation.protocol.masking import FEWEST, Begin, MaskingTask
from fedids.federation.protocol.messages import Answer, Ask, Describe, Description, Message, Planned, Refusal
from fedids.files import read_toml
from fedids.recipes.schema import Recipe
from fedids.wording import counted

POLICY = "policy.toml"


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    masking: bool = Field(default=True, description="Send sums only under secure aggregation.")
    min_sites: int = Field(default=FEWEST, ge=FEWEST, description="The fewest sites that a masked sum may be over.")
    epsilon: float = Field(default=0, ge=0, description="The privacy budget of all runs together. 0: none needed.")
    delta: float = Field(default=1e-5, gt=0, lt=1, description="The delta that goes with epsilon.")
    min_hours: float = Field(default=0, ge=0, description="Under --stay, the least time between two cycles. 0: any.")
    vocabularies: bool = Field(default=False, description="Send the words found in text columns of the data.")

    def objection(self, recipe: Recipe, cohort: int) -> str | None:
        """Why the site takes no part in this recipe with so many sites."""
        masked = recipe.summing.aggregation == "masked"
        epsilon = recipe.privacy.epsilon
        delta = recipe.privacy.delta
        if part := simulation_only(recipe):
            return f"{part} is for simulations only."
        if self.masking and not masked:
            return "the coordinator would see this site's own update. To allow that, set masking = false."
        if masked and cohort < self.min_sites:
            few = counted(cohort, "site")
            return f"a sum may be over {few}, and min_sites is {self.min_sites}. Ask for a higher --quorum."
        if self.epsilon and not 0 < epsilon <= self.epsilon:
            asked = f"an epsilon of {epsilon:g}" if epsilon else "no differential privacy"
            return f"the recipe has {asked}, and this site's budget is {self.epsilon:g}. Ask for --recipe private."
        if self.epsilon and delta > self.delta:
            return f"the recipe's delta of {delta:g} is over this site's {self.delta:g}."
        return None

    def as_toml(self) -> str:
        return "\n".join(
            f"# {field.description}\n{key} = {json.dumps(getattr(self, key))}\n"
            for key, field in Policy.model_fields.items()
        )


def simulation_only(recipe: Recipe) -> str | None:
    if recipe.summing.aggregation == "encrypted":
        return "aggregation=encrypted"
    return "hybrid=ensemble" if recipe.flat().get("hybrid") == "ensemble" else None


def load_policy(path: Path) -> Policy:
    remedy = f"Its keys are: {', '.join(Policy.model_fields)}."
    try:
        return Policy(**read_toml(path, "a policy", remedy))
    except ValidationError as error:
        raise InputError(f"{path} is not a usable policy ({': '.join(first_fault(error))}). {remedy}") from None


@dataclass(frozen=True)
class Guard:
    """Every task passes here first, since each carries a recipe of its own and may differ from what was offered."""

    policy: Policy
    # The recipe that the site accepted.
    recipe: Recipe
    inner: Answer

    def answer(self, task: Message) -> Message:
        if not self._allows(task):
            logging.getLogger("fedids").warning(f"Refused a {type(task).__name__} that is not part of the agreed run.")
            return Refusal(reason="policy")
        reply = self.inner(task) or Refusal(reason="error")
        if isinstance(reply, Description) and not self.policy.vocabularies:
            return reply.replace(fields=tuple(replace(f, vocabulary=()) if f.collected else f for f in reply.fields))
        return reply

    def _allows(self, task: Message) -> bool:
        masked = self.recipe.summing.aggregation == "masked"
        if isinstance(task, Describe):
            return task.recipe == self.recipe
        if isinstance(task, Planned):
            return not masked and task.plan.recipe == self.recipe
        if isinstance(task, Begin):
            return masked and task.task.plan.recipe == self.recipe
        return masked and isinstance(task, MaskingTask)


@dataclass(frozen=True)
class SentLog:
    """One JSON line for each reply, written before the reply leaves."""

    path: Path

    def record(self, task: Message | None, reply: Message, encoded: bytes) -> None:
        task = task.task if isinstance(task, Begin) else task
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "task": task.question.name if isinstance(task, Ask) else getattr(task, "kind", None),
            **({"round": task.question.round} if isinstance(task, Ask) and task.question.round else {}),
            # Words are logged in full. Keys, shares and numbers are logged by size.
            "reply": reply.model_dump(include=None if isinstance(reply, Description | Refusal) else {"kind"}),
            "bytes": len(encoded),
            "sha256": hashlib.sha256(encoded).hexdigest(),
        }
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")
