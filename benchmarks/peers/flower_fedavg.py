"""Flower's simulation with PyTorch: one single-threaded worker a core, each keeping its rows between rounds.

Run it through training.py, which keeps Ray off the network.
"""

import os
import sys
import time
from functools import cache

import torch
import workload
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from peers import torch_models as models

client, server = ClientApp(), ServerApp()


@cache
def worker_state(rows, sites):
    torch.set_num_threads(1)
    return models.mlp(), [tuple(map(torch.from_numpy, pair)) for pair in workload.site_rows(rows, sites)]


@client.train()
def train(message, context):
    model, data = worker_state(message.content["config"]["rows"], int(context.node_config["num-partitions"]))
    x, y = data[int(context.node_config["partition-id"])]
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    models.epoch(model, models.sgd(model.parameters()), x, y)
    content = {"arrays": ArrayRecord(model.state_dict()), "metrics": MetricRecord({"num-examples": len(x)})}
    return Message(RecordDict(content), reply_to=message)


@server.main()
def coordinate(grid, _):
    (rows, sites, rounds), model, ends = workload.arguments(), models.mlp(), []
    result = FedAvg(fraction_evaluate=0, min_train_nodes=sites, min_available_nodes=sites).start(
        grid,
        ArrayRecord(model.state_dict()),
        rounds,
        train_config=ConfigRecord({"rows": rows}),
        evaluate_fn=lambda *_: ends.append(time.perf_counter()),
    )
    model.load_state_dict(result.arrays.to_torch_state_dict())
    # The first call of evaluate_fn comes before any round.
    workload.report(speed=workload.steady(ends[1:], rows), accuracy=workload.accuracy(model.predict))


if __name__ == "__main__":
    # Imported by name, so that workers import it too and keep their cache, rather than get a copy with each task.
    from peers import flower_fedavg as apps

    backend = {"client_resources": {"num_cpus": 1}, "init_args": {"num_cpus": len(os.sched_getaffinity(0))}}
    run_simulation(apps.server, apps.client, int(sys.argv[2]), backend_config=backend)
