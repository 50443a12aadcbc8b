"""A SuperLink's part, in this process, for the faults that real nodes would take minutes over."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from threading import Event

UNDECODABLE, HALF_SENT = object(), object()


@dataclass
class Node:
    node_id: int
    name: str
    public_key: bytes
    answer: Callable  # a message -> its reply, None for silence, UNDECODABLE or HALF_SENT


class MemoryGrid:
    def __init__(self):
        self.nodes, self.sent, self._replies, self._ids = [], [], {}, Random(0)
        self.ended = Event()

    def add(self, name, answer, key=None):
        id = self._ids.getrandbits(63)
        self.nodes.append(Node(id, name, f"key {id}".encode() if key is None else key, answer))
        return self.nodes[-1]

    def get_nodes(self):
        return list(self.nodes)

    def get_node_ids(self):
        return [node.node_id for node in self.nodes]

    def push_messages(self, messages):
        ids = []
        for message in messages:
            self.sent.append(message)
            ids.append(str(len(self.sent)))
            (node,) = (n for n in self.nodes if n.node_id == message.metadata.dst_node_id)
            self._replies[ids[-1]] = node.answer(message)
        return ids

    def pull_messages(self, ids):
        replies = [reply for id in ids if (reply := self._replies.pop(id, None)) is not None]
        if any(reply is UNDECODABLE for reply in replies):
            raise KeyError("no such kind of object")
        if any(reply is HALF_SENT for reply in replies):
            self.ended.wait(60)
            raise KeyError("the rest never came")
        return replies

    def send_and_receive(self, messages, timeout=None):
        return self.pull_messages(self.push_messages(messages))
