"""What both ends add to Flower's fleet protocol.

The parts of Flower that this package calls are private, so its version is pinned.
A payload travels inside its message, so that a round takes two calls a site rather than a dozen.
"""

import secrets
import sys
from importlib import import_module, util
from typing import Any

HOLD_SECONDS = 15.0  # a call for work is held open until there is some, so nobody polls fast
ROWS_HEADER = "botsieve-rows"  # changes when the site's rows do, and says nothing else of them
MODEL_HEADER = "botsieve-model"  # the fingerprint of the model that the gateway holds
CATALOGUE_HEADER = "botsieve-catalogue"  # and of its catalogue; a gateway of 0.2.0 sends none
OWN_MODEL_HEADER = "botsieve-own-model"  # "yes" if it runs a model of its own
# The fingerprints of the peers that it offers, and of the shared ones that it holds. A gateway of
# 0.2.0 sends neither, and a coordinator of 0.2.0 reads neither.
OFFER_HEADER, PEERS_HEADER = "botsieve-offer", "botsieve-peers"


def _protocol(*names: str) -> list[Any]:
    """Flower's generated protocol classes, without running the package's `__init__`.

    That imports Flower's whole server, which would cost a gateway a tenth of its memory.
    """
    spec, alone = util.find_spec("flwr"), "flwr" not in sys.modules
    if spec and alone:
        sys.modules["flwr"] = util.module_from_spec(spec)
    try:
        return [import_module(f"flwr.proto.{name}") for name in names]
    finally:
        # A later `import flwr` starts afresh, and protobuf gives it these same classes.
        for name in [name for name in sys.modules if alone and name.partition(".")[0] == "flwr"]:
            del sys.modules[name]


calls, messages = _protocol("fleet_pb2", "message_pb2")


def wrap(payload: bytes, metadata: Any) -> tuple[Any, Any]:
    """The message's id is random. A reply must quote it, and only the addressee has seen it."""
    message = messages.Message(metadata=metadata)
    message.metadata.message_id = secrets.token_hex(32)
    record = message.content.items.add(key="botsieve").config_record
    record.items.add(key="payload").value.bytes = payload
    return message, messages.ObjectTree(object_id=message.metadata.message_id)


def wrap_reply(payload: bytes, to: Any) -> tuple[Any, Any]:
    message, tree = wrap(payload, to.metadata)
    sent, asked = message.metadata, to.metadata
    sent.src_node_id, sent.dst_node_id = asked.dst_node_id, asked.src_node_id
    sent.reply_to_message_id = asked.message_id
    return message, tree


def unwrap(message: Any) -> bytes:
    """Empty where the message holds no payload."""
    records = (record.config_record.items for record in message.content.items)
    return next((item.value.bytes for items in records for item in items), b"")
