"""fedids federation: several organisations, each on its own machine."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from fedids.cli.federation_parties import KitFolder, coordinate, join
from fedids.cli.federation_status import status
from fedids.cli.modules import with_modules

app = Typer(help="Train across machines: init once, then coordinate on one and join on each site.")

Folder = Annotated[Path, Argument(metavar="DIR", help="The folder that init wrote.")]
Sites = Annotated[list[str] | None, Option("--site", metavar="NAME", help="Make a whole kit for this site.")]
Requests = Annotated[list[Path] | None, Option("--request", metavar="FILE", help="Admit a site that keeps its key.")]


# The hidden argument lets `--site a b c` mean three sites.
MoreSites = Annotated[list[str] | None, Argument(metavar="NAME", hidden=True)]


@app.command()
def init(
    out: Annotated[Path, Option("--out", metavar="DIR", help="The folder to write.")],
    host: Annotated[str, Option("--host", metavar="HOST", help="The coordinator's name or address, as sites see it.")],
    port: Annotated[int, Option("--port", metavar="PORT", min=1, max=65535, help="The coordinator's port.")] = 8002,
    site: Sites = None,
    request: Requests = None,
    more: MoreSites = None,
) -> None:
    """Make the certificates, and one kit for each party."""
    from fedids.federation.transport.flare import authority

    authority.init(out, host, port, [*(site or ()), *(more or ())], request or ())
    _show(out)
    echo(f"Give each party its own folder from {out}, and keep {authority.AUTHORITY_KEY} to yourself.", err=True)


for command in (with_modules(coordinate), with_modules(join), status):
    app.command()(command)


@app.command()
def request(name: str, out: Annotated[Path, Option("--out", metavar="KIT", help="The kit to start.")]) -> None:
    """At a site: make a key that never leaves it, and a request to be admitted."""
    from fedids.federation.transport.flare import authority

    echo(authority.request(out, name))
    echo(f"Send that file to whoever runs init or add, and copy the three files that come back into {out}.", err=True)


@app.command()
def add(folder: Folder, site: Sites = None, request: Requests = None, more: MoreSites = None) -> None:
    """Admit more sites."""
    from fedids.federation.transport.flare import authority

    authority.add(folder, [*(site or ()), *(more or ())], request or ())
    _show(folder)
    echo("Give each new site its folder, and every other party the new roster.json, the coordinator last.", err=True)


@app.command()
def remove(folder: Folder, names: Annotated[list[str], Argument(metavar="NAME...")]) -> None:
    """Put sites out of the federation."""
    from fedids.federation.transport.flare import authority

    authority.remove(folder, names)
    _show(folder)
    echo("This takes effect once the new roster.json is in the coordinator's kit. Give it to the sites too.", err=True)


@app.command()
def renew(
    folder: Folder, days: Annotated[int, Option(min=1, max=3650, help="How long the certificates last.")] = 360
) -> None:
    """Make new certificates for the same keys."""
    from fedids.federation.transport.flare import authority

    authority.renew(folder, days)
    echo(f"Give each party the certificate.pem from its folder in {folder}. None needs a restart.", err=True)


@app.command()
def show(kit: KitFolder) -> None:
    """Print a kit's roster, and a fingerprint for the sites to compare among themselves."""
    from fedids.federation.transport.flare.kits import load_kit

    own = load_kit(kit)
    echo(f"The kit of {own.name}, valid until {own.expires:%F}")
    _show(kit)


def _show(folder: Path) -> None:
    from fedids.federation.transport.flare.kits import read_roster

    roster = read_roster(folder)
    echo(f"Coordinator: {roster.host} port {roster.port}\nSites: {', '.join(roster.sites)}")
    echo(f"Roster fingerprint: {roster.fingerprint}")
