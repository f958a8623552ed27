"""fedids' models in PyTorch's stock layers. Each has `loss(x, y)`."""

import torch
from torch import nn
from torch.nn import functional
from workload import BATCH, CLASSES, DROPOUT, HIDDEN, INPUTS, MOMENTUM, RATE


class Classifier(nn.Sequential):
    def loss(self, x, y):
        return functional.cross_entropy(self(x), y)

    @torch.no_grad()
    def predict(self, values):
        return self.eval()(torch.from_numpy(values)).argmax(1)


def _dense(inputs):
    for width in HIDDEN:
        yield from (nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(DROPOUT))
        inputs = width
    yield nn.Linear(inputs, CLASSES)


def mlp():
    return Classifier(*_dense(INPUTS))


def cnn():
    first = nn.Conv1d(1, 16, 8, 4, padding=2, bias=False), nn.BatchNorm1d(16), nn.ReLU()
    second = nn.Conv1d(16, 32, 8, 4, padding=3, bias=False), nn.BatchNorm1d(32), nn.ReLU()
    return Classifier(nn.Unflatten(1, (1, INPUTS)), *first, *second, nn.Flatten(), *_dense(5 * 32))


class OneStep(nn.LSTM):
    def forward(self, x):
        return super().forward(x[None])[0][0]


def lstm():
    head = nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, CLASSES)
    return Classifier(OneStep(INPUTS, 64), nn.Dropout(0.2), OneStep(64, 32), *head)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.positions = nn.Linear(INPUTS // 4, 64), torch.randn(4, 64)
        self.blocks = nn.Sequential(*(nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True) for _ in range(2)))

    def forward(self, x):
        return self.blocks(self.embedding(x.view(len(x), 4, -1)) + self.positions).mean(1)


def transformer():
    return Classifier(Encoder(), nn.Linear(64, CLASSES))


class Autoencoder(nn.Module):
    def __init__(self, variational=False):
        super().__init__()
        self.variational = variational
        self.encoder = nn.Sequential(nn.Linear(INPUTS, 64), nn.ReLU(), nn.Linear(64, 32 if variational else 16))
        self.decoder = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, INPUTS))

    def loss(self, x, _):
        if not self.variational:
            return functional.mse_loss(self.decoder(self.encoder(x)), x)
        mean, log_deviation = self.encoder(x).chunk(2, 1)
        deviation = log_deviation.exp()
        divergence = ((mean**2 + deviation**2 - 1) / 2 - log_deviation).sum(1).mean()
        code = mean + deviation * torch.randn_like(mean)
        return functional.mse_loss(self.decoder(code), x) + divergence * (0.02 / INPUTS)


def sgd(parameters, lr=RATE):
    return torch.optim.SGD(parameters, lr, MOMENTUM)


def epoch(model, optimiser, x, y, batch=BATCH):
    """Slices of shuffled tensors, which is faster than a DataLoader."""
    order = torch.randperm(len(x))
    for values, labels in zip(x[order].split(batch), y[order].split(batch), strict=True):
        optimiser.zero_grad()
        model.loss(values, labels).backward()
        optimiser.step()
