"""What a network's coordinator knows between two rounds."""

from fedids.packing import Array, Arrays, Record


class NetworkState(Record):
    encoder: Arrays
    class_counts: Array
    # Local steps in a round.
    steps: int

    weights: Array
    # The round that produced `weights`.
    version: int = 0
    # The server optimiser's arrays, by their place.
    moments: Arrays = {}
    # What the combiner keeps between rounds.
    memory: Arrays = {}

    # SCAFFOLD: the weighted mean of the members' variates, and their total weight. No members: it must be rebuilt.
    variate: Array | None = None
    members: tuple[str, ...] = ()
    members_weight: float = 0
    # Sites forget what they carry from this round and earlier ones.
    afresh_after: int = 0

    # The last model that passed validation, and the best accuracy that the next is held to.
    good_version: int = 0
    good_weights: Array
    good_memory: Arrays = {}
    good_accuracy: float = 0
    last_accuracy: float = 0
    # For `round_patience`: the least validation loss, and how many rounds have measured a higher one since.
    least_loss: float | None = None
    rounds_since_least: int = 0
