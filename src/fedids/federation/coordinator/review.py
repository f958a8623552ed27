"""Early in a run, sites review their labels against the model so far.

A robust threshold is not enough against wrong labels: a model that has learnt them is never sure of an attack.
So once the model has its rough shape, the sites vote as they do for the threshold. A site with a large share of
"benign" flows above the consensus trains on without the benign labels that the model does not bear out.
"""

from fedids.detection.consensus import Consensus, consensus, empty_votes
from fedids.federation.coordinator.asking import Line
from fedids.federation.coordinator.state import State
from fedids.federation.protocol.messages import Review, Vote
from fedids.learners.catalogue import learner_named
from fedids.learners.sums import Expected

# The review follows this round, or a third of the rounds if that comes sooner.
_ROUND = 15
# Before this many rounds, the model's mistakes say nothing about the labels.
_LEAST_ROUNDS = 5


def review_if_due(line: Line, state: State) -> None:
    plan, recipe = state.plan, state.plan.recipe
    interim = learner_named(recipe.learner_name).interim
    due = state.round == min(_ROUND, recipe.rounds // 3) and state.round >= _LEAST_ROUNDS
    # Planted attacks have no wrong labels, and a site's odd but harmless flows are just what it has to teach.
    if not due or interim is None or recipe.data.planted:
        return
    model = interim(state.learnt)
    if agreed := agree_on_threshold(line, state, Vote(plan=plan, model=model, early=True)):
        line.insist(Review(plan=plan, model=model, consensus=agreed), Expected({}))


def agree_on_threshold(line: Line, state: State, vote: Vote) -> Consensus | None:
    recipe = state.plan.recipe
    agreed = consensus(line.insist(vote, Expected(empty_votes()), state.suspects).sums, recipe.scoring.alert_fpr)
    if agreed and recipe.needs_labels:
        # A flow that scores as benign is never doubted.
        return agreed.replace(threshold=max(agreed.threshold, 0))
    return agreed
