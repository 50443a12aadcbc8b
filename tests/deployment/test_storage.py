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

from botsieve.deployment import wire
from botsieve.deployment.learning import Enrolment, Notes
from botsieve.errors import InputError
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation import checkpoint
from botsieve.federation.checkpoint import Checkpoints, is_kept
from botsieve.federation.codec import from_stored, members_of, to_stored
from botsieve.federation.messages import Description, Publish, Schema, Summary, Train, Update
from botsieve.federation.recipe import Plan
from botsieve.federation.state import Federation, Standing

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
NOTES = Notes(enrolled={"a": Enrolment("key", "rows")})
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
    Checkpoints(tmp_path).save(STATE, NOTES)
    state, notes = Checkpoints(tmp_path).load(1, Notes)
    assert notes == NOTES
    assert repr(replace(state, schema=None)) == repr(replace(STATE, schema=None))
    assert state.schema == SCHEMA
    assert state.average.tobytes() == STATE.average.tobytes()
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_old_rounds_thin_out_and_each_kept_one_has_its_own_members(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "is_kept", lambda round, last: round in (2, 4, last))
    checkpoints, state = Checkpoints(tmp_path), STATE
    for round in range(1, 10):
        if round % 2:
            state = replace(state, members={"a": Description(round, ("benign",), None)})
        checkpoints.save(replace(state, round=round), NOTES)
    rows = {n: checkpoints.load(n, Notes)[0].members["a"].rows for n in checkpoints.rounds()}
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
