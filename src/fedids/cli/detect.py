from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from fedids.cli import options


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


_PATHS = "A run, if not the starter detector. Then files or folders of flows, or - for standard input."


def detect(
    paths: Annotated[list[str] | None, Argument(metavar="[RUN] DATA...|-", help=_PATHS, show_default=False)] = None,
    config: Annotated[Path | None, _option("FILE", "Take any of these options from a TOML file.")] = None,
    site: options.Site = None,
    sensor: Annotated[str | None, _option("NAME", "What alerts call the source of these flows.")] = None,
    home: options.Home = None,
    timezone: options.Timezone = None,
    budget: Annotated[float | None, _option("ALERTS", "False alerts that a host may have in a day.")] = None,
    max_fpr: Annotated[float | None, _option("RATE", "Share of benign flows that may alert.")] = None,
    window: Annotated[int | None, _option("SECONDS", "End alerts on the clock, however long they go on.")] = None,
    follow: Annotated[
        bool, Option("--follow", help="Keep reading a log, folder or pattern, and alert at once.")
    ] = False,
    all: Annotated[bool, Option("--all", help="Print every flow's score instead of alerts.")] = False,
    format: Annotated[options.Format | None, Option(help="eve and ocsf are one JSON object a line.")] = None,
    top: Annotated[int | None, _option("N", "How many alerts the table shows. Default: 20.")] = None,
    min_severity: Annotated[
        Literal["low", "medium", "high"] | None, Option(help="Print and send no alert below this.")
    ] = None,
    store: Annotated[Path | None, _option("FILE", "Keep alerts here. With --follow: in RUN, or this folder.")] = None,
    keep: Annotated[float | None, _option("DAYS", "Delete older unmarked alerts, and copies in RUN/previous.")] = None,
    response: Annotated[Path | None, _option("FILE", "Rules that silence alerts or list sources.")] = None,
    block_list: Annotated[list[Path] | None, _option("FILE", "Write it here; .nft for nftables.")] = None,
    webhook: Annotated[str | None, _option("URL", "POST each alert as JSON.")] = None,
    webhook_header: Annotated[list[str] | None, _option("LINE|@FILE", "Such as 'X-Key: ${VARIABLE}'.")] = None,
    webhook_token_file: Annotated[Path | None, _option("FILE", "Default: $FEDIDS_WEBHOOK_TOKEN, if set.")] = None,
    syslog: Annotated[str | None, _option("[tcp://|tls://]HOST:PORT|PATH", "Send each alert to syslog.")] = None,
    tls_ca: Annotated[Path | None, _option("FILE", "Trust these authorities, not the system's.")] = None,
    tls_cert: Annotated[Path | None, _option("FILE", "A client certificate with its key.")] = None,
    quiet_after: Annotated[float | None, _option("MINUTES", "Alert after so long without a flow. Default: 15.")] = None,
    metrics_port: Annotated[int | None, _option("PORT", "Serve /healthz and /metrics on 127.0.0.1.")] = None,
) -> None:
    """Score flows and raise alerts."""
    # An option that was left out is None or False here, so that the file's value can stand.
    given = {name: value for name, value in locals().items() if value is not None and value is not False}
    given.pop("paths", None)
    given.pop("config", None)
    _detect(config, paths or [], given)


def _detect(config: Path | None, paths: list[str], given: dict[str, Any]) -> None:
    from fedids.operations.detecting.options import load_options

    chosen = load_options(config, paths, given)

    from fedids.cli.printer import Printer
    from fedids.operations.detecting import command

    is_one_table = chosen.format == "table" and not (chosen.follow or chosen.all)
    printer = Printer(chosen.format, chosen.all, chosen.top if is_one_table else 0)
    command.detect(chosen, printer, lambda: load_options(config, paths, given))
