"""What both ends add to Flower's fleet protocol.

This file, `superlink.py` and `uplink.py` hold every call into Flower, whose API there is private.
A payload travels inside its message, so that a round takes two calls a site rather than a dozen.
"""

import logging
import secrets

from flwr.proto.message_pb2 import Message, Metadata, ObjectTree

HOLD_SECONDS = 15.0  # a call for work is held open until there is some, so nobody polls fast
ROWS_HEADER = "botsieve-rows"  # changes when the site's rows do, and says nothing else of them
MODEL_HEADER = "botsieve-model"  # the fingerprint of the model that the gateway holds

# Flower logs each call with its caller's text. We log what an operator can act on.
logging.getLogger("flwr").setLevel(logging.CRITICAL)


def wrap(payload: bytes, metadata: Metadata) -> tuple[Message, ObjectTree]:
    """The message's id is random. A reply must quote it, and only the addressee has seen it."""
    message = Message(metadata=metadata)
    message.metadata.message_id = secrets.token_hex(32)
    record = message.content.items.add(key="botsieve").config_record
    record.items.add(key="payload").value.bytes = payload
    return message, ObjectTree(object_id=message.metadata.message_id)


def unwrap(message: Message) -> bytes:
    """Empty where the message holds no payload."""
    records = (record.config_record.items for record in message.content.items)
    return next((item.value.bytes for items in records for item in items), b"")
