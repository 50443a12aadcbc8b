"""Messages and checkpoints: they come back as they were, and damage is refused."""

import contextlib
import io
import json
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from botsieve.deployment.checkpoint_checks import check_sound
from botsieve.deployment.learning import CheckpointNotes, Enrolment
from botsieve.deployment.serving import serve
from botsieve.errors import InputError
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation import checkpoint, codec
from botsieve.federation.checkpoint import RoundCheckpoints, is_kept
from botsieve.federation.codec import from_stored, members_of, to_stored
from botsieve.federation.messages import (
    Describe,
    Description,
    Failure,
    Publish,
    Schema,
    Summary,
    Train,
    Update,
)
from botsieve.federation.recipe import Plan
from botsieve.federation.screening import Refused, screen
from botsieve.federation.sieve.record import Record
from botsieve.federation.state import Federation, Standing
from botsieve.storage import archive
from botsieve.transport import wire

SCHEMA = Schema(flow_encoder(), ("benign", "$array"), (2,))
WEIGHTS = SCHEMA.network.initial(np.random.default_rng(0))
SUMMARY = Summary(np.ones((2, 3), np.float32), np.arange(2), np.array([20, 21]))
STATE = Federation(
    SCHEMA,
    WEIGHTS,
    WEIGHTS * 2,
    WEIGHTS * 3,
    round=1,
    memory={"history/a": np.array(0.25), "other": np.array([[True]])},
    members={"a": Description(41, ("benign",), None)},
    summaries={"a": SUMMARY},
    standings={"a": Standing(0, 1 / 3, True, "why")},
    events={"no_updates": 2},
)
NOTES = CheckpointNotes(enrolled={"a": Enrolment("key", "rows")})
KINDS = wire.REQUESTS | wire.REPLIES


def test_messages_come_back_bit_for_bit():
    train = Train(SCHEMA, 2**55, 7, WEIGHTS, Plan(learning_rate=0.1 + 0.2, frozen=WEIGHTS > 0))
    back = wire.decode(wire.encode(train), KINDS, 1 << 20)
    assert (back.schema, back.seed, back.plan.learning_rate) == (SCHEMA, 2**55, 0.1 + 0.2)
    assert back.weights.tobytes() == WEIGHTS.tobytes()
    np.testing.assert_array_equal(back.plan.frozen, WEIGHTS > 0, strict=True)
    assert wire.decode(wire.encode(Publish(3, b"\0\xff")), KINDS, 999) == Publish(3, b"\0\xff")
    with pytest.raises(InputError, match="unknown kind, 'Train'"):
        wire.decode(wire.encode(train), wire.REPLIES, 1 << 20)


_NAMES = st.sampled_from(["delta", "rows", "reason", "round", "model", "$array", "$bytes", "0"])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=3),
)


@pytest.mark.parametrize("kind", KINDS)
@given(content=_JSON)
def test_any_content_gives_the_named_kind_or_an_input_error(kind, content):
    arrays = {f"{kind}/0": ["<f4", [1]]}
    manifest = {"botsieve": "message", "version": 1, "content": {kind: content}, "arrays": arrays}
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        archive.writestr(f"arrays/{kind}/0", bytes(4))
    with contextlib.suppress(InputError):
        assert type(wire.decode(data.getvalue(), KINDS, 1 << 20)) is KINDS[kind]


def test_the_largest_sound_replies_fit_their_limits():
    noise = np.frombuffer(np.random.default_rng(0).bytes(4_000_000), np.float32)
    request = Train(SCHEMA, 0, 0, noise, Plan())
    assert len(wire.encode(Update(noise, 10**12))) <= wire.reply_limit(request) < 1.1 * noise.nbytes


def test_a_later_release_may_add_a_field():
    @dataclass(frozen=True)
    class Later(Standing):
        approved: tuple[str, ...] = ()

    stored = to_stored(members_of(STATE.standings["a"]))
    assert from_stored(Later, "it", stored) == Later(0, 1 / 3, True, "why", ())


def test_a_checkpoint_holds_every_field_but_the_evidence(tmp_path):
    RoundCheckpoints(tmp_path).save(STATE, NOTES)
    state, notes = RoundCheckpoints(tmp_path).load(1, CheckpointNotes)
    assert notes == NOTES
    assert repr(replace(state, schema=None)) == repr(replace(STATE, schema=None))
    assert state.schema == SCHEMA
    assert state.average.tobytes() == STATE.average.tobytes()
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_old_rounds_thin_out_and_each_kept_one_has_its_own_members(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "is_kept", lambda round, last: round in (2, 4, last))
    checkpoints, state = RoundCheckpoints(tmp_path), STATE
    for round in range(1, 10):
        if round % 2:
            state = replace(state, members={"a": Description(round, ("benign",), None)})
        checkpoints.save(replace(state, round=round), NOTES)
    rows = {
        n: checkpoints.load(n, CheckpointNotes)[0].members["a"].rows for n in checkpoints.rounds()
    }
    assert rows == {2: 1, 4: 3, 9: 9}
    assert len(list(tmp_path.glob("sites-*"))) == 3


def test_which_rounds_are_kept():
    kept = [round for round in range(1, 5001) if is_kept(round, 5000)]
    assert kept == [
        1000,
        2000,
        *range(2100, 4701, 100),
        *range(4710, 4901, 10),
        *range(4901, 5001),
    ]


def test_a_long_list_of_bad_items_is_refused_at_the_first():
    """Describing each took 1.4 GB for a message of 17 kB."""
    content = {"rows": 1, "classes": [0] * 1000, "statistics": None}
    with pytest.raises(ValidationError) as caught:
        codec._validator(Description).validate_python([content])
    assert caught.value.error_count() == 1


def test_a_manifest_that_would_swell_when_parsed_is_not():
    swelling = archive.pack("message", archive.Stored({"Describe": [[]] * 1_100_000}))
    with pytest.raises(InputError, match="a manifest of over 4,194,304 bytes"):
        wire.decode(swelling, wire.REQUESTS, wire.MAX_REQUEST_BYTES)


def test_text_that_cannot_be_written_out_goes_no_further():
    """JSON can spell half of a surrogate pair, on which Polars and the status file fail."""
    named, failed = (
        wire.reply_in(wire.encode(reply), 1 << 20)
        for reply in (Description(20, ("\ud800",), None), Failure("\ud800"))
    )
    with pytest.raises(Refused, match="distinct names"):
        screen(Describe("bins"), named)
    assert failed == Failure(r"\ud800")


SOUND = replace(
    STATE,
    summaries={"a": replace(SUMMARY, centres=np.ones((2, SCHEMA.encoder.width), np.float32))},
    memory=Record(1).entry("a"),
)


@pytest.mark.parametrize(
    "change",
    [
        {"weights": WEIGHTS[1:]},
        {"velocity": WEIGHTS * np.nan},
        {"schema": replace(SCHEMA, classes=("benign", "benign"))},
        {"summaries": {"a": replace(SOUND.summaries["a"], labels=np.array([0, 2**31]))}},
        {"waiting": {"a": SUMMARY}},
        {"members": {}},
        {"granted": {"a": {"no such class": "1"}}},
        {"memory": Record(-5).entry("a")},
        {"memory": {"record/a": np.ones((2, 2))}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_checkpoint_whose_parts_do_not_fit_is_refused_by_name(rig, change):
    check_sound(SOUND)
    RoundCheckpoints(rig.folder / "checkpoints").save(replace(SOUND, **change), NOTES)
    with pytest.raises(InputError, match=r"Round 1 in .*checkpoints is damaged.*rollback"):
        serve(rig.folder, rounds=1)
