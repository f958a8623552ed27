"""pfl's FedAvg with PyTorch, in one process with one thread, which suits so small a network.

It is spared shuffling, and the averaging of batch normalisation's statistics. Its multi-process mode is not used.
"""

import time

import torch
import workload
from peers import torch_models as models
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset, get_user_sampler
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel


class Clock(TrainingProcessCallback):
    def __init__(self):
        self.ends = []

    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        self.ends.append(time.perf_counter())
        return False, Metrics()


class Network(models.Classifier):
    def loss(self, x, y):
        # pfl leaves the model as its last evaluation did.
        if not self.training:
            self.train()
        return super().loss(x, y.long())

    def metrics(self, x, y):
        return {}


def main():
    torch.set_num_threads(1)
    (rows, sites, rounds), network, clock = workload.arguments(), Network(*models.mlp()), Clock()
    data = [[torch.from_numpy(x), torch.from_numpy(y)] for x, y in workload.site_rows(rows, sites)]
    federation = FederatedDataset.from_slices(data, get_user_sampler("minimize_reuse", list(range(sites))))
    FederatedAveraging().run(
        NNAlgorithmParams(rounds, evaluation_frequency=rounds + 1, train_cohort_size=sites, val_cohort_size=0),
        SimulatedBackend(federation, federation),
        PyTorchModel(network, models.sgd, torch.optim.SGD(network.parameters(), 1.0)),
        NNTrainHyperParams(local_num_epochs=1, local_learning_rate=workload.RATE, local_batch_size=workload.BATCH),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[clock],
    )
    workload.report(speed=workload.steady(clock.ends, rows), accuracy=workload.accuracy(network.predict))


if __name__ == "__main__":
    main()
