"""What `botsieve block` says beside its list."""

from datetime import UTC, datetime

import pytest

from botsieve.cli.commands.block import command
from botsieve.monitoring.blocking import api
from botsieve.monitoring.blocking.candidates import RESOLVER
from botsieve.monitoring.blocking.entries import EXCLUDED, MALFORMED, BlockList, HeldBack


@pytest.mark.parametrize("final", [MALFORMED, EXCLUDED])
def test_include_is_offered_only_where_it_would_list_the_peer(capsys, tmp_path, monkeypatch, final):
    def said(*reasons):
        held = [HeldBack(f"peer{n}", "ab12", reason) for n, reason in enumerate(reasons)]
        monkeypatch.setattr(
            api, "block", lambda *_, **__: BlockList(datetime.now(UTC), [], held, [])
        )
        command(tmp_path)
        return capsys.readouterr().err

    assert said(final) == f"Held back peer0 of incident ab12: {final}.\nListed 0 peers.\n"
    both = said(final, RESOLVER)
    assert both.index(RESOLVER) < both.index("--include PEER") < both.index(final)
