"""The ClientApp: a gateway that lives for one message, and so keeps everything in its folder."""

import secrets
from functools import partial
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from ..deployment import log
from ..deployment.logs import log_to_stderr
from ..errors import InputError
from ..gateway.answering import Answerer
from ..gateway.api import answerer
from ..gateway.options import renaming
from ..site_state.own_model import FEDERATION
from ..storage.files import replacing
from ..storage.folders import private_folder
from ..storage.locks import waiting_for
from ..transport.https.protocol import News
from .config import NodeConfig, items
from .envelope import FromSite, ToSite

app = ClientApp()


@app.query()
def query(message: Message, context: Context) -> Message:
    log_to_stderr()
    request = ToSite.of(message.content)
    try:
        reply = _answer(request, NodeConfig.of(context.node_config))
    except Exception as error:
        # Flower would send the error's text to the server, and it may quote a row.
        foreseen = isinstance(error, InputError | OSError)
        log.error("Cannot take part. %s", error, exc_info=not foreseen)
        reply = FromSite(token=request.token, fault="it cannot take part, and its log says why")
    return Message(reply.content(), reply_to=message)


def _answer(request: ToSite, config: NodeConfig) -> FromSite:
    own = private_folder(config.state, FEDERATION)
    options = config.model_dump(exclude={"state", "files"})
    options["rename"] = dict(map(renaming, items(config.rename)))
    # A SuperNode starts on the next message while a late one is still being answered.
    with waiting_for(own / "flower.lock"):
        make = partial(Answerer, request.site, _secret(own / "rows.key"))
        site = answerer(make, items(config.files), config.state, short_lived=True, **options)
        payload = site.answer_once(request.payload)
        news = dict(zip(News.model_fields, site.headers(), strict=True))
    return FromSite.model_validate({"token": request.token, "payload": payload, **news})


def _secret(path: Path) -> bytes:
    """For the token of the site's rows. An app cannot read its SuperNode's key."""
    if not path.exists():
        with replacing(path, secret=True) as file:
            file.write(secrets.token_bytes())
    return path.read_bytes()
