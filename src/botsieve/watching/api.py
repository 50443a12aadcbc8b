"""`botsieve.watch`: detection that learns by itself, with its console and its federation."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from ..errors import InputError
from ..gateway.options import check_reporting
from ..monitoring.alerts import Alert
from ..monitoring.api import detect
from ..monitoring.hunting import NoModel
from ..monitoring.outputs.sinks import Sink
from ..monitoring.summary import Detection
from .settings import WatchSettings, settings_of

_Path = str | os.PathLike[str]
_AS_IN_DETECT = (
    "interface", "netflow", "state", "site", "allow", "intel", "asn", "notify", "notify_severity",
    "metrics", "silence", "timezone", "home_net", "devices", "nat", "dhcp",
)  # fmt: skip


def watch(
    sources: _Path | Sequence[_Path] = (),
    *,
    config: _Path | None = None,
    stop: threading.Event | None = None,
    on_alert: Callable[[Alert], object] | Sink | None = None,
    say: Callable[[str], object] | None = None,
    **settings: Any,
) -> Detection:
    """Hunt from the first minute, learn each device, and serve the console, until `stop` is set.

    `settings` have the names of the command's options, such as `state`, `netflow` and `notify`, and
    replace those of the TOML file `config`. `console=False` serves none. `on_alert` is as in
    `detect`, and `say` gets a line of news now and then, such as how far learning has got.
    """
    return run(settings_of(config, settings | {"input": sources}), stop, on_alert, say)


def run(
    chosen: WatchSettings,
    stop: threading.Event | None,
    on_alert: Callable[[Alert], object] | Sink | None,
    say: Callable[[str], object] | None,
) -> Detection:
    if (state := chosen.state) is None:
        raise InputError("watch needs a folder for what it learns and finds. Give --state DIR.")
    if not (chosen.input or chosen.interface or chosen.netflow):
        raise InputError("Name what to watch: a folder of logs, --interface or --netflow.")
    reporting = chosen.model_dump(include={"report_incidents", "report_devices", "report_peers"})
    check_reporting(**reporting, joins=chosen.join is not None)
    tell, started = say or (lambda _: None), False
    with ExitStack() as stack:

        def progress(news: str, *_: float) -> None:
            nonlocal started
            tell(news)
            # Not before now, since only now is the state folder ours, and there to be shown.
            if not started and chosen.console is not False:
                tell(_serve_console(chosen, stack))
            started = True

        if chosen.join is not None:
            from ..gateway.api import joined

            stack.enter_context(
                joined(chosen.join, None, state, timezone=chosen.timezone, **reporting)
            )
        return detect(
            chosen.model or NoModel(),
            chosen.input,
            learn=True,
            exporters=chosen.exporter,
            analysers=chosen.analyser,
            format=chosen.input_format,
            stop=stop,
            on_alert=on_alert,
            progress=progress,
            **{name: getattr(chosen, name) for name in _AS_IN_DETECT},
        )


def _serve_console(chosen: WatchSettings, stack: ExitStack) -> str:
    from ..console.access import PORT
    from ..console.api import serving

    def serve(listen: str | int) -> str:
        assert chosen.state is not None
        console = serving(
            chosen.state,
            listen,
            certificate=chosen.console_certificate,
            key=chosen.console_key,
            proxy=chosen.console_proxy,
            host_names=chosen.console_host_name,
        )
        return str(stack.enter_context(console))

    if isinstance(chosen.console, str):
        return serve(chosen.console)
    try:
        return serve(PORT)
    except InputError:
        # Another site's service may have the usual port. Any other fault comes again here.
        return serve(0)
