"""What `import fedids` offers.

Data is a path, a list of paths, a Polars or pandas frame, or what `read_flows` returns. Bad input raises `InputError`.
The examples run on the output of `fedids demo`.
"""

from fedids.api.adapting import adapt
from fedids.api.detectors import evaluate, export, load
from fedids.api.reading import read_flows
from fedids.api.run import Run
from fedids.api.training import study, train
from fedids.errors import InputError

__all__ = [
    "InputError",
    "Run",
    "adapt",
    "evaluate",
    "export",
    "load",
    "read_flows",
    "study",
    "train",
]
