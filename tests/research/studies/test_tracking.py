import socket

import pytest

from fedids.errors import InputError
from fedids.research.studies.tracking import Tracking
from tests.research.studies.small import cell, run

# The two variants are one cell.
VARIANTS = 'data = ["north"]\n[variants.a]\n[variants.same]\nrounds = 4'


def test_each_cell_is_logged_once_with_no_connection(folder, monkeypatch):
    connections = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: connections.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: connections.append(host))
    monkeypatch.chdir(folder)
    address = f"sqlite:///{folder}/store/mlflow.db"
    result = run(folder, VARIANTS, mlflow="store")
    tracking = Tracking.open(address, "s")

    def logged():
        return tracking.client.search_runs([tracking.experiment])

    (first,) = logged()
    metrics = cell(folder, result["groups"][0]["arms"][0]["cells"][0])["metrics"]
    assert first.data.metrics["global/macro_f1"] == metrics["models"]["global"]["macro_f1"]
    assert (first.data.params["rounds"], first.data.params["seed"], first.info.status) == ("4", "0", "FINISHED")
    assert first.data.params["sites"] == "2" and "slowness" not in first.data.params
    curve = tracking.client.get_metric_history(first.info.run_id, "round/validation_accuracy")
    assert [point.value for point in curve] == [record["validation_accuracy"] for record in metrics["rounds"]]

    # As a stopped command leaves one.
    tracking.client.create_run(tracking.experiment, tags={"fedids.cell": "half logged"})
    run(folder, VARIANTS, "seeds = [0, 1]", mlflow=address)
    assert sorted(each.data.params["seed"] for each in logged()) == ["0", "1"]
    assert first.info.run_id in [each.info.run_id for each in logged()]
    assert not connections and not (folder / "mlruns").exists()


@pytest.mark.parametrize(("address", "cause"), [("host:5000", "an address"), ("odd://me:secret@x", r"me:\*\*\*@x")])
def test_a_wrong_address_is_refused_before_any_training(folder, address, cause):
    with pytest.raises(InputError, match=cause) as error:
        run(folder, VARIANTS, mlflow=address)
    assert "secret" not in str(error.value) and not (folder / "out").exists()
