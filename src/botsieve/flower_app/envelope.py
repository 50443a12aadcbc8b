"""A Flower message's content: the bytes of `transport.wire`, and a few plain values."""

from typing import Self

from flwr.app import ConfigRecord, RecordDict
from pydantic import BaseModel, ConfigDict, ValidationError

from ..deployment.documents import SiteName
from ..errors import InputError
from ..transport.https.protocol import News

_RECORD = "botsieve"


class Envelope(BaseModel):
    model_config = ConfigDict(strict=True)

    # Random for each request. Flower believes a reply about its sender, and only the node that
    # was asked can quote this.
    token: str
    payload: bytes = b""  # without one, a request asks only for the site's news

    def content(self) -> RecordDict:
        return RecordDict({_RECORD: ConfigRecord(self.model_dump())})

    @classmethod
    def of(cls, content: RecordDict) -> Self:
        try:
            return cls.model_validate(dict(content.config_records[_RECORD]))
        except (KeyError, ValidationError):
            raise InputError("the message is not of botsieve's Flower app") from None


class ToSite(Envelope):
    site: SiteName  # as it is registered, which a SuperNode is not told


class FromSite(Envelope, News):
    fault: str = ""  # why it cannot take part at all
