"""Scoring a Zeek log with pandas and XGBoost: train|score LOG MODEL [--context] [--pyarrow]

It reads only the columns that it needs, words as categories, with pandas' parser or PyArrow's threaded one. It
derives the fields that fedids has for Zeek, and predicts from one float32 array with 100 trees of depth 6 for attack
or not. It names no class and prints only a count, so it does less than `fedids detect`.
"""

import sys
from itertools import takewhile

import numpy as np
import pandas as pd
import xgboost

NUMBERS = "duration orig_bytes resp_bytes missed_bytes orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes".split()  # noqa: SIM905
WORDS = {
    "proto": ["tcp", "udp", "icmp"],
    "service": ["dns", "http", "ssl", "ssh", "smtp", "smb", "quic", "mqtt"],
    "conn_state": ["S0", "S1", "SF", "REJ", "S2", "S3", "RSTO", "RSTR", "OTH"],
}
HISTORY = "ShADdFfRr"
HOSTS = {"ts": "float64", "id.orig_h": "category", "id.resp_h": "category", "id.resp_p": "int64"}


def read(path, more):
    with open(path) as file:  # noqa: PTH123
        header = list(takewhile(lambda line: line.startswith("#"), file))
    names = next(line for line in header if line.startswith("#fields")).split()[1:]
    kinds = dict.fromkeys(NUMBERS, "float32") | dict.fromkeys([*WORDS, "history"], "category") | more
    if "--pyarrow" not in sys.argv:
        options = {"skiprows": len(header), "names": names, "usecols": list(kinds), "dtype": kinds, "na_values": "-"}
        return pd.read_csv(path, sep="\t", **options)
    import pyarrow as pa
    from pyarrow import csv

    words = pa.dictionary(pa.int32(), pa.string())
    types = {name: words if kind == "category" else kind for name, kind in kinds.items()}
    convert = csv.ConvertOptions(column_types=types, include_columns=list(kinds), null_values=["-"])
    return csv.read_csv(
        path, csv.ReadOptions(skip_rows=len(header), column_names=names), csv.ParseOptions(delimiter="\t"), convert
    ).to_pandas()


def host_context(flows):
    """The same eight counts over a sliding minute, by the method that fedids uses."""
    end = np.maximum.accumulate((flows["ts"] + flows["duration"].fillna(0)).to_numpy())
    count = len(end)
    oldest, places = np.searchsorted(end, end - 60, "right"), np.arange(count)
    src, dst = (flows[name].cat.codes.to_numpy().astype(np.int64) for name in ("id.orig_h", "id.resp_h"))
    ports, unanswered = flows["id.resp_p"].to_numpy(), flows["resp_pkts"].to_numpy() == 0
    for hosts, peers in ((src, dst), (dst, src)):
        keys = np.sort(hosts * count + places)
        rows = keys % count
        first = np.searchsorted(keys, keys - rows + oldest[rows])
        expiry, total = np.bincount(first, minlength=count).cumsum(), np.append(0, unanswered[rows].cumsum())
        columns = np.empty((4, count), np.float32)
        columns[0, rows] = places - first + 1
        columns[1, rows] = (total[1:] - total[first]) / (places - first + 1)
        for column, values in zip(columns[2:], (peers, ports), strict=True):
            value, order = np.divmod(np.sort(values[rows] * count + places), count)
            stop = expiry[order]
            np.minimum(stop[:-1], order[1:], out=stop[:-1], where=value[1:] == value[:-1])
            column[rows] = (1 - np.bincount(stop, minlength=count + 1)[:-1]).cumsum()
        yield from columns


def features(flows, context):
    columns = [flows[name] for name in NUMBERS]
    columns += [flows[name].cat.set_categories(words).cat.codes for name, words in WORDS.items()]
    history = flows["history"].cat
    columns += [history.categories.str.contains(letters)[history.codes] for letters in HISTORY]
    columns += host_context(flows) if context else ()
    return np.array(columns, np.float32).T


if __name__ == "__main__":
    task, log, model, *flags = sys.argv[1:]
    context = "--context" in flags
    flows = read(log, (HOSTS if context else {}) | ({"label": "category"} if task == "train" else {}))
    if task == "train":
        rows = xgboost.DMatrix(features(flows, context), flows["label"] != "Benign")
        xgboost.train({"objective": "binary:logistic", "max_depth": 6}, rows, 100).save_model(model)
    else:
        scores = xgboost.Booster(model_file=model).inplace_predict(features(flows, context))
        print(f"{(scores > 0.5).sum():,} of {len(scores):,} flows are attacks")
