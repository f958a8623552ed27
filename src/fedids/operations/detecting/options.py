"""The options of `detect`, from its command line and from a TOML file with the same names."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, ValidationInfo

from fedids import starter
from fedids.detection import runs
from fedids.errors import InputError, first_fault
from fedids.files import read_toml
from fedids.flows.options import Reading
from fedids.packing import Record

STDIN = "-"
# A follower cannot change these while it runs.
FIXED = ("data", "follow", "all", "format", "store", "sensor", "home", "timezone", "metrics_port")
# A folder with one of these in it or in a folder of its own is a run, a damaged one, or a folder of runs.
_SIGNS_OF_A_RUN = (runs.MANIFEST, "*.safetensors", "recipe.toml", "metrics.json", f"*/{runs.MANIFEST}")
_REMEDY = "docs/monitoring.md has an example."


def _beside(path: Path, info: ValidationInfo) -> Path:
    """A path in a file of options counts from that file's folder."""
    return info.context / path.expanduser() if info.context else path


def _run(path: Path, info: ValidationInfo) -> Path | None:
    """However the starter is named, it must not be taken for a folder in which a store may go."""
    found = _beside(path, info)
    is_starter = found.resolve() == starter.RUN.resolve() or (str(path) == starter.NAME and not found.exists())
    return None if is_starter else found


def _source(text: str, info: ValidationInfo) -> str:
    return text if text == STDIN or not info.context else str(_beside(Path(text), info))


def _header(text: str, info: ValidationInfo) -> str:
    return f"@{_beside(Path(text[1:]), info)}" if text.startswith("@") else text


_Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_Path = Annotated[Path, AfterValidator(_beside)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


class Options(Record):
    # None stands for the starter detector.
    run: Annotated[Path | None, AfterValidator(_run)] = None
    data: Annotated[tuple[Annotated[str, AfterValidator(_source)], ...], _Listed] = ()
    site: str | None = None
    sensor: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    home: Annotated[tuple[str, ...], _Listed] = ()
    timezone: str | None = None
    max_fpr: float | None = None
    budget: _Positive | None = None
    window: Annotated[int, Field(ge=1, le=10**9)] | None = None

    follow: bool = False
    all: bool = False
    format: Literal["table", "csv", "eve", "ocsf"] = "table"
    top: int = Field(default=20, ge=1)
    min_severity: Literal["low", "medium", "high"] = "low"
    store: _Path | None = None
    keep: _Positive | None = None

    response: _Path | None = None
    block_list: Annotated[tuple[_Path, ...], _Listed] = ()
    webhook: str | None = None
    webhook_header: Annotated[tuple[Annotated[str, AfterValidator(_header)], ...], _Listed] = ()
    webhook_token_file: _Path | None = None
    syslog: str | None = None
    tls_ca: _Path | None = None
    tls_cert: _Path | None = None

    # Minutes. 0 turns the alert off.
    quiet_after: float = Field(default=15, ge=0, allow_inf_nan=False, strict=True)
    metrics_port: Annotated[int, Field(ge=0, le=65535, strict=True)] | None = None

    @property
    def reading(self) -> Reading:
        return Reading(labelled=False, timezone=self.timezone, home=self.home)

    @property
    def lasting_store(self) -> Path | None:
        """A file, or a folder for `alerts.sqlite`. None if the alerts end with the command."""
        return self.store or ((self.run or Path()) if self.follow else None)


def load_options(config: Path | None, paths: list[str], given: dict[str, Any]) -> Options:
    """`paths` is [RUN] DATA... from the command line, and `given` its options. They win over those in `config`."""
    options = _from_file(config) if config else Options()
    if paths and _is_meant_as_run(Path(paths[0])):
        given, paths = given | {"run": paths[0]}, paths[1:]
    if paths:
        given = given | {"data": paths}
    try:
        own = Options.model_validate(given)
    except ValidationError as error:
        name, cause = first_fault(error)
        raise InputError(f"--{name.replace('_', '-')}: {cause}.") from error
    options = options.replace(**{name: getattr(own, name) for name in given})
    _check_data(options)
    _check_together(options)
    return options


def _from_file(path: Path) -> Options:
    table = {name.replace("-", "_"): value for name, value in read_toml(path, "options", _REMEDY).items()}
    for name in table.keys() - Options.model_fields.keys():
        nearest = difflib.get_close_matches(name, Options.model_fields, 1)
        raise InputError(f"{path}: there is no option '{name}'. {f'Write {nearest[0]}.' if nearest else _REMEDY}")
    try:
        return Options.model_validate(table, context=path.parent)
    except ValidationError as error:
        raise InputError(f"{path}, {': '.join(first_fault(error))}. {_REMEDY}") from error


def _is_meant_as_run(path: Path) -> bool:
    """Anything else is data. What is neither is refused as data, so no slip leads to the starter detector."""
    path = runs.located(path)
    return path.suffix == ".safetensors" or any(any(path.glob(sign)) for sign in _SIGNS_OF_A_RUN)


def _check_data(options: Options) -> None:
    data = options.data
    if not data:
        raise InputError("There are no flows to read. Give a log, a folder of logs, or - for standard input.")
    for text in data:
        if (Path(text) / runs.MANIFEST).exists():
            raise InputError(f"{text} is a run. Give one run, before the data.")
        # A follower waits for its one log.
        if text != STDIN and not Path(text).exists() and not (options.follow and len(data) == 1):
            raise InputError(f"{text} does not exist. Check the path.")
    if len(data) > 1 and (options.follow or STDIN in data):
        raise InputError(
            "Standard input and --follow take one log at a time. Run one `fedids detect` for each, "
            "or give --follow a folder, or a pattern in quotes."
        )


def _check_together(options: Options) -> None:
    if options.all and options.format in ("eve", "ocsf"):
        raise InputError(f"--format {options.format} holds alerts, not every flow. Use --all with --format csv.")
    if options.max_fpr is not None and options.budget is not None:
        raise InputError("--max-fpr and --budget both set the threshold. Give one of them.")
    uses_tls = any(
        (address or "").lower().startswith(("https:", "tls:")) for address in (options.webhook, options.syslog)
    )
    needs = {
        ("site",): (options.run, "a run, since the starter detector has no sites"),
        ("quiet_after", "metrics_port"): (options.follow, "--follow"),
        ("keep",): (options.lasting_store, "--store or --follow"),
        ("webhook_header", "webhook_token_file"): (options.webhook, "--webhook"),
        ("tls_ca", "tls_cert"): (uses_tls, "an https:// webhook or a tls:// syslog server"),
    }
    for names, (present, what) in needs.items():
        for name in options.model_fields_set.intersection(names):
            if not present:
                raise InputError(f"--{name.replace('_', '-')} needs {what}.")
