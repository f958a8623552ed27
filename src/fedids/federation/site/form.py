"""Whether a task is well formed. Nothing here is given a row, so a refusal tells of none."""

import numpy as np

from fedids.detection.detector import Detector
from fedids.detection.thresholds import BINS
from fedids.federation.protocol.messages import Evaluate, Judging, Personalise, Review
from fedids.fields import BENIGN, distinct_classes
from fedids.learners.interface import Plan, Question

# Far more than any learner asks in a round.
MOST_STEPS = 4096


def check_plan(plan: Plan) -> None:
    """Raises ValueError, as do the others."""
    if len(plan.classes) < 2 or plan.classes[0] != BENIGN or distinct_classes(plan.classes) != plan.classes:
        raise ValueError("the classes must be benign and then others, each once")
    if not plan.fields or len({field.key for field in plan.fields}) < len(plan.fields):
        raise ValueError("the plan must have fields, each once")


def check_position(plan: Plan, question: Question) -> None:
    if question.round > plan.recipe.rounds + 1 or question.step >= MOST_STEPS:
        raise ValueError(f"the recipe has no step {question.step} of round {question.round}")


def check_judging(task: Judging) -> None:
    plan = task.plan
    calibration = task.calibration
    classes = len(task.plan.classes)
    if plan.recipe.private and isinstance(task, Evaluate):
        raise ValueError("under epsilon, no exact score leaves a site")
    if isinstance(task, Review) and (plan.recipe.private or task.consensus is None):
        raise ValueError("a review needs a consensus, and under epsilon one row must not decide on others")
    if task.model.learner != plan.recipe.learner_name:
        raise ValueError("the model is not of the recipe's learner")
    if not np.isfinite([calibration.shift, calibration.threshold]).all() or calibration.benign.shape != (BINS,):
        raise ValueError("the calibration is malformed")
    if calibration.alert_rates is not None and calibration.alert_rates.shape != (BINS + 1,):
        raise ValueError("the rates of alerts are malformed")
    if calibration.offsets is not None and calibration.offsets.shape != (classes,):
        raise ValueError("the offsets do not fit the classes")
    if isinstance(task, Personalise) and (task.class_counts.shape, task.class_counts.dtype) != ((classes,), np.int64):
        raise ValueError("the counts do not fit the classes")
    Detector.of(plan, task.model, calibration).predictor()
