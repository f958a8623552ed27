"""Logging a study's cells to MLflow: one experiment for the study, and one MLflow run for each cell."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fedids.errors import InputError, import_extra
from fedids.recipes.load import acting
from fedids.research.studies.cells import Cell
from fedids.research.studies.figures import CellMetrics
from fedids.research.studies.summary.finished import Finished, flat
from fedids.research.studies.summary.variants import protocol_settings

log = logging.getLogger("fedids")

# The tag that holds a cell's key.
_CELL = "fedids.cell"
_BY_ROUND = ("validation_accuracy", "validation_macro_f1", "validation_loss", "bytes_up", "bytes_down", "seconds")


@dataclass(frozen=True)
class Tracking:
    address: str
    client: Any
    experiment: str

    @classmethod
    def open(cls, address: str, title: str) -> "Tracking":
        """This comes before any training, so that a wrong address costs nothing."""
        if "://" not in address:
            address = _database_in(address)
        # MLflow reports its use to its makers unless it finds this when it is imported.
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        # It would otherwise try a server that is down for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        mlflow = import_extra("mlflow", "mlflow")
        # A program that imported it earlier has a reporter already, which this takes away.
        import_extra("mlflow.telemetry", "mlflow").set_telemetry_client()
        with _as_input_error(address, "Check the address, or leave out --mlflow."):
            client = mlflow.MlflowClient(address, registry_uri=address)
            found = client.get_experiment_by_name(title)
            experiment = found.experiment_id if found else client.create_experiment(title)
        if found and found.lifecycle_stage != "active":
            raise InputError(f"MLflow's experiment '{title}' was deleted. Restore it, or change the study's title.")
        return cls(address, client, experiment)

    def log(self, finished: Sequence[Finished]) -> None:
        """The cells that the experiment does not have yet."""
        with _as_input_error(self.address, "The report is written. Repeat the command to log what is missing."):
            logged = self._logged()
            earlier = len(logged)
            for item in finished:
                for cell, metrics in zip(item.cells, item.runs.values(), strict=True):
                    if cell.key not in logged:
                        self._log_cell(cell, metrics)
                        logged.add(cell.key)
        log.info("MLflow: %d cells logged, %d there already.", len(logged) - earlier, earlier)

    def _logged(self) -> set[str]:
        """The keys of the cells that are logged whole. What a stopped command left half logged is deleted."""
        page = self.client.search_runs([self.experiment])
        runs = list(page)
        while page.token:
            page = self.client.search_runs([self.experiment], page_token=page.token)
            runs += page
        ours = [run for run in runs if _CELL in run.data.tags]
        for run in ours:
            if run.info.status != "FINISHED":
                self.client.delete_run(run.info.run_id)
        return {run.data.tags[_CELL] for run in ours if run.info.status == "FINISHED"}

    def _log_cell(self, cell: Cell, metrics: CellMetrics) -> None:
        from mlflow.entities import Metric, Param

        tags = {_CELL: cell.key, "fedids.version": cell.definition["fedids"]}
        tags |= {f"fedids.code.{part.partition('=')[0]}": digest for part, digest in cell.code.items()}
        run = self.client.create_run(self.experiment, tags=tags, run_name=cell.name).info.run_id
        now = int(1000 * time.time())
        self.client.log_batch(
            run,
            metrics=[Metric(name, value, now, step) for name, value, step in _figures(metrics) if value is not None],
            params=[Param(key, str(value)) for key, value in _parameters(cell).items()],
            synchronous=True,
        )
        # Not through the client's own `set_terminated`, which prints links among the study's results.
        self.client.update_run(run, status="FINISHED")


def _database_in(folder: str) -> str:
    """Its address. MLflow no longer keeps runs in plain files."""
    if not folder.strip() or ":" in folder:
        raise InputError(f"--mlflow {folder}: give a folder, or an address such as http://HOST:5000.")
    path = Path(folder).expanduser().absolute()
    address = f"sqlite:///{path if path.suffix == '.db' else path / 'mlflow.db'}"
    log.info("MLflow's store is %s.", address)
    return address


def _parameters(cell: Cell) -> dict[str, object]:
    arm = cell.arm
    about = {"variant": arm.label, "data": arm.source_names, "seed": cell.seed, "fold": cell.fold, "attack": arm.attack}
    protocol = arm.protocol.model_dump(include={"regime", "classes"}) | protocol_settings(arm)
    parameters = acting(cell.definition["recipe"]) | protocol | about
    return {key: value for key, value in parameters.items() if value not in ("", [])}


def _figures(metrics: CellMetrics) -> Iterator[tuple[str, Any, int]]:
    """Each with its name and step."""
    for kind, model in metrics["models"].items():
        for name, value in flat(model).items():
            yield f"{kind}/{name}", value, 0
    for target, ways in metrics["away"].items():
        for way, scores in ways.items():
            place = "".join(char if char.isalnum() or char == "/" else "_" for char in f"away/{target}/{way}")
            yield from ((f"{place}/{name}", value, 0) for name, value in scores.items())
    if privacy := metrics["privacy"]:
        yield "epsilon_spent", privacy["epsilon"], 0
    for record in metrics["rounds"]:
        yield from ((f"round/{name}", record.get(name), record["round"]) for name in _BY_ROUND)


@contextmanager
def _as_input_error(address: str, remedy: str) -> Iterator[None]:
    try:
        yield
    # Each kind of store has errors of its own.
    except Exception as error:
        message = f"MLflow at {address} cannot be used: {str(error).partition(chr(10))[0].rstrip('.')}. {remedy}"
        password = urlsplit(address).password
        raise InputError(message.replace(f":{password}@", ":***@") if password else message) from None
