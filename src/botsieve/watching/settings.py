"""All the settings of `watch`, from its TOML file and from its caller. No error shows a value,
since notification URLs hold passwords."""

import difflib
import os
import re
import stat
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from ..errors import InputError, warn
from ..storage.files import read_toml


def _as_list(value: object) -> object:
    values = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values]


def _as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _as_switch(value: object) -> object:
    return False if _as_word(value) in ("off", "no", "false", "none") else _as_text(value)


def _as_word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


_Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
_Listen = Annotated[str | None, BeforeValidator(_as_text)]


class WatchSettings(BaseModel):
    """Each has the name of its option."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: _Texts = ()
    interface: _Texts = ()
    netflow: _Listen = None
    exporter: _Texts = ()
    state: Path | None = None
    site: str | None = None
    model: _Texts = ()
    allow: Path | None = None
    intel: _Texts = ()
    asn: Path | None = None
    analyser: _Texts = ()
    home_net: _Texts = ()
    devices: Path | None = None
    nat: _Texts = ()
    dhcp: _Texts = ()
    timezone: str | None = None
    input_format: str | None = None
    console: Annotated[str | bool, BeforeValidator(_as_switch)] = True
    console_certificate: Path | None = None
    console_key: Path | None = None
    console_host_name: _Texts = ()
    console_proxy: str | None = None
    notify: _Texts = Field((), repr=False)
    notify_severity: Annotated[
        Literal["info", "low", "medium", "high"], BeforeValidator(_as_word)
    ] = "medium"
    join: Path | None = None
    report_incidents: bool = False
    report_devices: bool = False
    report_peers: bool = False
    metrics: _Listen = None
    silence: float = Field(900, ge=0, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _without_nul(cls, value: object) -> object:
        """TOML can spell one, as no command line can, and no system call takes it."""
        if any("\0" in str(each) for each in (value if isinstance(value, tuple) else [value])):
            raise ValueError("it holds a NUL character")
        return value


# Those that name files. In the settings file, they are relative to it.
_PATHS = (
    "input", "state", "model", "allow", "intel", "asn", "devices", "dhcp", "join",
    "console_certificate", "console_key",
)  # fmt: skip


def settings_of(config: str | os.PathLike[str] | None, given: dict[str, Any]) -> WatchSettings:
    """What is `given`, unless it is None or empty, replaces what the file says."""
    filed = {} if config is None else _read(Path(config)).model_dump(exclude_unset=True)
    stated = {name: value for name, value in given.items() if value not in (None, (), [])}
    return _checked(filed | _spelt(stated, "watch"), "watch")


def _read(path: Path) -> WatchSettings:
    content = read_toml(path, "settings")
    if content.keys() == {"watch"} and isinstance(content["watch"], dict):
        content = content["watch"]
    settings = _checked(_spelt(content, str(path)), str(path))
    if settings.notify and path.stat().st_mode & stat.S_IROTH:
        warn(f"Anyone on this machine can read the notification URLs in {path}. Run: chmod o-r")

    def beside(name: str | Path) -> str:
        return str(name) if name == "-" else os.path.join(path.parent, os.path.expanduser(name))

    plain = settings.model_dump(exclude_unset=True)
    for key in plain.keys() & _PATHS:
        plain[key] = [*map(beside, v)] if isinstance(v := plain[key], tuple) else beside(v)
    return WatchSettings.model_validate(plain)


def _spelt(content: dict[str, Any], origin: str) -> dict[str, Any]:
    """Keys may be in any case, with hyphens or underscores, and in the singular or the plural."""
    known, spelt = {name.removesuffix("s"): name for name in WatchSettings.model_fields}, {}
    for key, value in content.items():
        stem = re.sub("[- ]", "_", key.strip("- ").lower()).replace("analyz", "analys")
        if (name := known.get(stem.removesuffix("s"))) is None:
            near = difflib.get_close_matches(stem, known.values(), 1)
            hint = (
                f"Did you mean {near[0]!r}?" if near else f"There are: {', '.join(known.values())}."
            )
            raise InputError(f"{origin}: there is no setting {key[:40]!r}. {hint}")
        if name in spelt:
            raise InputError(f"{origin} gives {name!r} twice. Put the values in one list.")
        spelt[name] = value
    return spelt


def _checked(content: dict[str, Any], origin: str) -> WatchSettings:
    try:
        return WatchSettings.model_validate(content)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        cause = fault["msg"].replace("Input should be", "expected").replace("tuple", "text or list")
        cause = cause.removeprefix("Value error, ")
        raise InputError(f"{origin}, {fault['loc'][0]!r}: {cause}.") from None
