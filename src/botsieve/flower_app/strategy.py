"""Any rule that needs only updates, as a strategy for a researcher's own Flower app."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from flwr.app import (
    DEFAULT_TTL,
    ArrayRecord,
    ConfigRecord,
    Message,
    MessageType,
    MetricRecord,
    RecordDict,
)
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result

from ..errors import InputError, require
from ..federation.messages import Failure
from ..federation.rules.base import Round, Rule, State, Verdict, check_verdict
from ..federation.screening import MAX_ROWS, Refused, check
from ..federation.state import Standing
from ..plugins import discover, find
from ..seeds import stream
from . import mail
from .arrays import ModelArrays, ScreenedArrays
from .fitness import Lacking, check_fit

T = TypeVar("T")

log = logging.getLogger("flwr.botsieve")  # so that it appears among Flower's own lines


class RuleStrategy(FedAvg):
    """Takes the place of Flower's `FedAvg`, with the same options and the same messages.

    `rule` is a `Rule`, or the name of one. `seed` fixes the sampling, and the rule's own draws.
    Afterwards `standings[round][node]` has each node's weight, its flag and the reason.
    """

    def __init__(self, rule: Rule | str = "fedsecure", *, seed: int = 0, **options: Any) -> None:
        super().__init__(**options)
        if isinstance(rule, str):
            rule = find("rule", rule, discover("botsieve.federation.rules", Rule), Rule)()
        require(isinstance(rule, Rule), "rule", "an instance of Rule, or a rule's name", rule)
        self.rule, self.seed = cast(Rule, rule), seed
        check_fit(self.rule)
        self.state: State = {}  # what the rule remembers between rounds
        self.standings: dict[int, dict[str, Standing]] = {}
        self._model: ModelArrays | None = None
        self._asked: dict[int, str] = {}
        self._population = 0
        self._failures: dict[int, str] = {}

    def start(self, grid: Grid, *arguments: Any, **options: Any) -> Result:
        self.state, self.standings = {}, {}
        tolerant = _TolerantGrid(grid, self._failures)
        return super().start(cast(Grid, tolerant), *arguments, **options)

    def summary(self) -> None:
        log.info("\t├──> Rule: %r", self.rule)
        super().summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._model = ModelArrays(arrays)
        self._sample(grid, self.fraction_train, self.min_train_nodes, "train", server_round)
        return self._messages(MessageType.TRAIN, server_round, arrays, config)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._sample(grid, self.fraction_evaluate, self.min_evaluate_nodes, "test", server_round)
        return self._messages(MessageType.EVALUATE, server_round, arrays, config)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """If no reply is sound, the model stays as it is."""
        if (model := self._model) is None:
            raise InputError("Call configure_train first: an update is measured from its arrays.")

        def read(content: RecordDict) -> tuple[ScreenedArrays, RecordDict]:
            return model.screen(_only(content.array_records, "ArrayRecord")), self._counted(content)

        sound, standings = self._screen(server_round, replies, read)
        self.standings[server_round] = standings
        if not sound:
            return None, None
        verdict = self._judge(server_round, model, sound)
        account = zip(sound, verdict.weights, verdict.flagged, verdict.reasons, strict=True)
        for name, weight, flagged, reason in account:
            standings[name] = Standing(server_round, float(weight), bool(flagged), reason)
            if flagged:
                log.warning("%s is flagged: %s", name, reason)
        trusted = [reply for name, reply in sound.items() if not standings[name].flagged]
        arrays = model.moved(verdict.step, [trained for trained, _ in trusted])
        if arrays is None:
            log.warning("The rule's step is not finite, so the model stays as it is.")
        return arrays, self._metrics(
            [content for _, content in trusted], self.train_metrics_aggr_fn
        )

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        sound, _ = self._screen(server_round, replies, self._counted)
        return self._metrics(list(sound.values()), self.evaluate_metrics_aggr_fn)

    def _sample(self, grid: Grid, fraction: float, fewest: int, *purpose: str | int) -> None:
        """As many as Flower would ask, but chosen by the seed and not by Python's `random`."""
        self._asked = {}
        if not fraction:
            return
        needed = max(fewest, self.min_available_nodes)
        while len(nodes := _named(grid)) < needed:
            log.info("Waiting for nodes: %d of %d are connected.", len(nodes), needed)
            time.sleep(1)
        order = stream(self.seed, "sample", *purpose).permutation(len(nodes))
        self._population, count = len(nodes), max(int(len(nodes) * fraction), fewest)
        self._asked = dict(nodes[place] for place in sorted(order[:count]))

    def _messages(
        self, kind: str, server_round: int, arrays: ArrayRecord, config: ConfigRecord
    ) -> list[Message]:
        config["server-round"] = server_round
        content = RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: config})
        return [Message(content, dst_node_id=node, message_type=kind) for node in self._asked]

    def _screen(
        self, server_round: int, replies: Iterable[Message], read: Callable[[RecordDict], T]
    ) -> tuple[dict[str, T], dict[str, Standing]]:
        """The sound replies by name, whoever answered first, and the other nodes' standings."""
        received = {reply.metadata.src_node_id: reply for reply in replies}
        sound, standings = {}, {}
        for node, name in self._asked.items():
            if (reply := received.get(node)) is None or reply.has_error():
                why = mail.excerpt(reply.error.reason) if reply else self._failures.get(node)
                why = why or "none came"
                standings[name] = Standing(server_round, 0, False, f"no reply: {why}")
                continue
            try:
                sound[name] = read(reply.content)
            except Refused as fault:
                standings[name] = Standing(server_round, 0, True, f"reply refused: {fault}")
        for name, standing in standings.items():
            log.warning("%s is left out: %s", name, standing.reason)
        return sound, standings

    def _counted(self, content: RecordDict) -> RecordDict:
        count = self._count(content)
        fits = isinstance(count, int | float) and 1 <= count <= MAX_ROWS
        check(fits, f"its {self.weighted_by_key!r} is not a number from 1 to {MAX_ROWS:,}")
        return content

    def _count(self, content: RecordDict) -> Any:
        return _only(content.metric_records, "MetricRecord").get(self.weighted_by_key)

    def _judge(
        self,
        server_round: int,
        model: ModelArrays,
        sound: Mapping[str, tuple[ScreenedArrays, RecordDict]],
    ) -> Verdict:
        updates = np.array([trained.update for trained, _ in sound.values()])
        updates.flags.writeable = False
        counts = np.array([self._count(content) for _, content in sound.values()], float)
        round = Round(
            index=server_round - 1,
            sites=tuple(sound),
            updates=updates,
            rows=counts.astype(np.int64),
            shares=counts / counts.sum(),
            model=model.vector,
            learner=cast(Any, Lacking(self.rule, "to run the model")),
            plan=cast(Any, Lacking(self.rule, "to know how the sites train")),
            population=self._population,
            per_round=len(self._asked),
            rng=stream(self.seed, "rule", server_round - 1),
        )
        verdict, self.state = self.rule.aggregate(round, self.state)
        check_verdict(self.rule, round, verdict)
        return verdict

    def _metrics(
        self, contents: list[RecordDict], average: Callable[[list[RecordDict], str], MetricRecord]
    ) -> MetricRecord | None:
        """Of the replies whose metrics are finite, and have the commonest keys and lengths."""
        layouts = [_layout(_only(each.metric_records, "MetricRecord")) for each in contents]
        if not (counted := Counter(filter(None, layouts))):
            return None
        usual = counted.most_common(1)[0][0]
        alike = [each for each, layout in zip(contents, layouts, strict=True) if layout == usual]
        return average(alike, self.weighted_by_key)


class _TolerantGrid:
    """Flower's own `send_and_receive` ends the run at one reply that it cannot decode."""

    def __init__(self, grid: Grid, failures: dict[int, str]) -> None:
        self._grid, self._failures = grid, failures

    def __getattr__(self, name: str) -> Any:
        return getattr(self._grid, name)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        messages = list(messages)
        sent = mail.send(self._grid, messages, DEFAULT_TTL if timeout is None else timeout)
        mail.wait(self._grid, sent)
        self._failures.clear()
        for message, each in zip(messages, sent, strict=True):
            if isinstance(each.outcome, Failure):
                self._failures[message.metadata.dst_node_id] = each.outcome.reason
        return [each.outcome for each in sent if isinstance(each.outcome, Message)]


def _named(grid: Grid) -> list[tuple[int, str]]:
    """Each node's id and name, by name. Ids are random, and stand in only where no name will do."""
    nodes = list(grid.get_nodes())
    uses = Counter(node.name for node in nodes)
    names = {
        node.node_id: node.name if node.name and uses[node.name] == 1 else f"node {node.node_id}"
        for node in nodes
    }
    return sorted(names.items(), key=lambda pair: pair[1])


def _only(records: Mapping[str, T], kind: str) -> T:
    check(len(records) == 1, f"it has {len(records)} of {kind}, and not one")
    return next(iter(records.values()))


def _layout(metrics: MetricRecord) -> frozenset[tuple[str, tuple[int, ...]]] | None:
    if not all(np.isfinite(np.asarray(value, float)).all() for value in metrics.values()):
        return None
    return frozenset((key, np.shape(value)) for key, value in metrics.items())
