from contextlib import ExitStack, contextmanager
from unittest import mock

from fedids.learners.catalogue import REGISTERED
from fedids.models.catalogue import MODELS
from fedids.parts import registry
from fedids.recipes.combiners import COMBINERS
from fedids.recipes.layers import ARCHITECTURES
from fedids.recipes.losses import LOSSES
from fedids.recipes.schema import LEARNERS

_SLOTS = (COMBINERS, LOSSES, ARCHITECTURES, LEARNERS)
_TABLES = (*(slot.parts for slot in _SLOTS), MODELS, REGISTERED, registry._OWN)


@contextmanager
def parts_restored():
    """Parts that are registered within are forgotten afterwards."""
    with ExitStack() as stack:
        for table in _TABLES:
            stack.enter_context(mock.patch.dict(table))
        yield
