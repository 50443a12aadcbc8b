"""The calls that a gateway makes. Each is a POST, and all but the first need its certificate."""

from typing import Annotated

from pydantic import BaseModel, Field

CERTIFICATE = "/v2/certificate"  # the fingerprint of a site's key -> a certificate for that key
WORK = "/v2/work"  # `News` -> a request, or nothing
REPLY = "/v2/reply"  # the reply to a request -> nothing
REQUEST_HEADER = "botsieve-request"  # comes with a request, and goes back with its reply

HOLD_SECONDS = 15.0  # a call for work is held open until there is some, so nobody polls fast

_Token = Annotated[str, Field(max_length=64)]


class News(BaseModel):
    """The fields of `Presence` that a gateway states. Others, from a later release, are ignored."""

    rows: _Token = ""
    model: _Token = ""
    catalogue: _Token = ""
    own_model: bool = False
    offer: _Token = ""
    peers: _Token = ""
    incidents: _Token = ""
