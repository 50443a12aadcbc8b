"""`botsieve federation`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from ...deployment.logs import log_to_stderr
from ...errors import InputError, printable
from ...gateway.options import renaming
from ..input_options import Reading
from ..option_groups import with_groups
from ..printing import AsJson, Threads, print_json, print_table
from ..reporting_options import Reporting
from ..service import check_federation
from . import detect

command = typer.Typer(no_args_is_help=True)

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The coordinator's folder.")]
Site = Annotated[str, typer.Argument(metavar="SITE", help="The site's name.")]


@command.callback()
def _federation() -> None:
    """Train one detector across real sites, over TLS."""
    check_federation()


@command.command()
def init(
    directory: Directory,
    host: Annotated[str, typer.Option(metavar="NAME", help="The name or address gateways dial.")],
    port: Annotated[int, typer.Option(metavar="N", help="The one TCP port to open.")] = 8443,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Bind only this address.")
    ] = None,
) -> None:
    """Make a federation's certificates and settings."""
    from ...deployment import admin

    admin.init(directory, host, port, listen=listen)
    _say(f"Made {directory}. Next: botsieve federation invite {directory} SITE --out FILE")


@command.command()
def invite(
    directory: Directory,
    site: Site,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to hand to the site.")],
) -> None:
    """Admit a site, and write the one file that it needs."""
    from ...deployment import admin

    admin.invite(directory, site, out)
    _say(f"Wrote {out}. It holds the key of {site}: hand it over privately.")


@command.command()
def revoke(directory: Directory, site: Site) -> None:
    """Refuse a site's key from now on."""
    from ...deployment import admin

    admin.revoke(directory, site)
    _say(f"Revoked {site}. To undo its part in the model, roll back to a round before it.")


@command.command()
def approve(
    directory: Directory,
    site: Site,
    label: Annotated[str, typer.Argument(metavar="CLASS", help="As `status` names it.")],
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take an approval back.")] = False,
) -> None:
    """Trust what one site calls some traffic, over what the others call it."""
    from ...deployment import admin

    if withdraw:
        _say(f"Withdrew the approval of {admin.withdraw(directory, site, label)} at {site}.")
    else:
        name = admin.approve(directory, site, label)
        _say(
            f"Approved {name} at {site}. It now wins wherever another site labels the same traffic "
            "otherwise, and the coordinator trains again."
        )


@command.command()
def serve(
    directory: Directory,
    rounds: Annotated[
        int | None, typer.Option(metavar="N", help="Run this many more rounds, and end.")
    ] = None,
    min_sites: Annotated[
        int | None,
        typer.Option(metavar="N", help="Begin once this many are online. By default, half."),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="For a repeatable run. By default it is a random secret."),
    ] = None,
    per_round: Annotated[int, typer.Option(metavar="N", help="Sites asked in a round.")] = 10,
    anchor: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Labelled flows that you trust, to settle disputes."),
    ] = None,
    deadline: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to wait for a reply.")
    ] = 30,
    threads: Threads = None,
) -> None:
    """Run the coordinator, from its last checkpoint."""
    with _service():
        from ...deployment.serving import serve

        serve(
            directory,
            rounds=rounds,
            min_sites=min_sites,
            seed=seed,
            per_round=per_round,
            anchor=anchor or (),
            deadline=deadline,
        )


@command.command()
@with_groups
def join(
    invitation: Annotated[Path, typer.Argument(metavar="INVITE", help="From `invite`.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="Labelled files, folders or globs; FILE=LABEL."),
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Holds the marks, and the site's model.")
    ] = None,
    follow: Annotated[
        list[str] | None,
        typer.Option(metavar="LOG", help="Detect in this log, and share what stays unflagged."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="What --follow detects with.")
    ] = None,
    unflagged: Annotated[
        bool, typer.Option("--unflagged", help="Share what a separate `detect` left unflagged.")
    ] = False,
    settle: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a flow must stay unflagged.")
    ] = 3600,
    show: Annotated[
        bool, typer.Option("--show", help="Print what would leave this site, and send nothing.")
    ] = False,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=THEIRS", help="Call a class what the other sites call it."),
    ] = None,
    *,
    reporting: Reporting,
    reading: Reading,
    threads: Threads = None,
) -> None:
    """Run a site's gateway. It only dials out, and trains on files, marks and quiet traffic."""
    options: dict[str, Any] = {
        "rename": dict(map(renaming, rename or ())),
        "unflagged": unflagged or bool(follow),
        "settle": settle,
        **vars(reporting),
        **vars(reading),
    }
    if show:
        from ...gateway.api import disclose
        from ...gateway.disclosure import IN_WORDS

        for item in disclose(invitation, files, state, **options):
            print_json(item)
        print(IN_WORDS, file=sys.stderr)
        return
    if state is None:
        raise InputError("Give --state DIR, the folder in which to keep the site's model.")
    if bool(follow) != (model is not None):
        raise InputError(
            "--follow LOG and --model MODEL go together. Make a model from a day of the site's "
            "logs with `botsieve train --baseline LOGS --out MODEL`."
        )
    if model is not None:
        if rename or reading != Reading(timezone=reading.timezone):
            raise InputError(
                "--follow reads its input as it is. To give such options, run `detect --follow` "
                "and `federation join --unflagged` with the same --state."
            )
        joining: dict[str, Any] = {"join": invitation, "settle": settle, "labelled": files}
        joining |= {f"reporting_{name}": chosen for name, chosen in vars(reporting).items()}
        common: dict[str, Any] = {"state": state, "timezone": reading.timezone, "threads": threads}
        detect.command(model, follow, follow=True, **common, **joining)
        return
    with _service():
        from ...detector.footprint import keep_small
        from ...gateway.kernels import compile_kernels

        keep_small(threads, compile_kernels)
        from ...gateway.api import join

        join(invitation, files, state, **options)


@command.command()
def status(
    directory: Directory,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write it as a page.")
    ] = None,
) -> None:
    """Show the round and each site, whether or not the coordinator is running."""
    from ...deployment.status import status

    found = status(directory)
    if report:
        from ...reports.federation import write_status

        write_status(found, report, directory)
    if as_json:
        print_json(found.model_dump(mode="json"))
        return
    _say(f"Round {found.round}: {found.activity}")
    _say(f"Classes: {', '.join(found.classes) or 'none yet'}")
    print_table(
        ["site", "online", "last seen (UTC)", "rows", "own model", "weight", "flagged", "why"],
        [
            (
                site.name,
                _yes(site.online),
                site.last_seen and f"{site.last_seen:%Y-%m-%d %H:%M:%S}",
                site.rows,
                _yes(site.own_model),
                site.weight,
                _yes(site.flagged),
                site.reason,
            )
            for site in found.sites
        ],
    )
    for dispute in found.disputes:
        _say(f"Disputed: {dispute.sentence}")
    for site in found.sites:
        if site.approved:
            _say(f"Approved at {site.name}: {', '.join(site.approved)}")
    for proposal in found.proposals:
        _say(f"Awaiting a decision: {proposal.sentence}")
        for line in proposal.details:
            _say(f"  {line}")
        _say(f"  To trust it: {proposal.command(directory)}")


@command.command()
def incidents(directory: Directory, as_json: AsJson = False) -> None:
    """Show the incidents that sites have chosen to report, and what is at several at once."""
    from ...deployment.reported_incidents import at_several_sites, reported_incidents

    reports = reported_incidents(directory)
    spreads = at_several_sites(reports)
    if as_json:
        sites = [report.model_dump(mode="json", exclude={"token"}) for report in reports]
        print_json({"sites": sites, "at_several_sites": list(map(vars, spreads))})
        return
    rows = [
        (report.site, each.attack or each.behaviour, each.severity, each.open, each.closed,
         each.last.strftime("%Y-%m-%d %H:00"), ", ".join(each.devices or ()),
         ", ".join(each.peers or ()))
        for report in reports for each in report.tallies
    ]  # fmt: skip
    if rows:
        headings = ["site", "what", "severity", "open", "closed", "last (UTC)", "devices", "peers"]
        print_table(headings, rows)
    _say(f"Sites that report: {len(reports):,}. A site opts in with --report-incidents.")
    for spread in spreads:
        _say(f"Open at {len(spread.sites):,} sites: {spread.name} ({', '.join(spread.sites)})")


@command.command()
def rollback(
    directory: Directory,
    round: Annotated[int, typer.Option(metavar="N", help="The round to go back to.")],
) -> None:
    """Go back to an earlier round's model. Revoked sites stay revoked."""
    from ...deployment.rollback import rollback

    rollback(directory, round)
    _say(f"Round {round} is now the newest. The gateways get its model from the coordinator.")


@contextmanager
def _service() -> Iterator[None]:
    """Log to stderr, and end cleanly on Ctrl-C or a supervisor's signal."""
    log_to_stderr()
    for ending in signal.SIGINT, signal.SIGTERM:
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def _yes(holds: bool) -> str:
    return "yes" if holds else "no"


def _say(text: str) -> None:
    print(printable(text))
