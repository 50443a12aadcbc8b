"""A log that grows, is damaged, rotated and packed, while its reader stops and starts."""

import gzip
import json
import os

import harness
from flows import writers

with harness.instrumented():
    from botsieve.errors import InputError
    from botsieve.flows.io.unpacking import zstd
    from botsieve.flows.live.feeds import FlowFeed
    from botsieve.flows.options import ReadOptions
    from botsieve.flows.parsing.recognition import formats

    formats()

WRITERS = [writers.zeek_tsv, writers.zeek_json, writers.eve, writers.argus, writers.nfdump_text]
WRITERS += [writers.goflow2, writers.pmacct_csv, writers.pmacct_json, writers.aws_vpc]
TEXTS = [write(writers.invent(4)) for write in WRITERS]


def follow(choose, folder):
    text = choose.pick(TEXTS)
    (log := folder / "conn.log").write_text(text)
    feed = FlowFeed(log, {}, ReadOptions(features="flow"))
    try:
        assert list(feed.poll())
        for step in range(choose.below(5)):
            event = choose.below(6)
            if event == 0:
                feed.close()
                feed = FlowFeed(log, json.loads(json.dumps(feed.places())), ReadOptions("flow"))
            elif event == 1:
                os.truncate(log, choose.below(log.stat().st_size))
            elif event == 2:
                pack = choose.pick([bytes, gzip.compress, zstd.compress])
                old = harness.damaged(pack(log.read_bytes()), choose)
                (rotated := folder / f"conn.log.{step}").write_bytes(old)
                os.utime(rotated, (0, 0))
                log.write_bytes(b"")
            with open(log, "ab") as file:
                more = harness.edited(text if choose.below(4) else choose.pick(TEXTS), choose)
                file.write(harness.damaged(more, choose))
            list(feed.poll())
    except InputError as error:
        raise AssertionError("Once flows have come, nothing in a log may stop the feed.") from error
    finally:
        feed.close()


if __name__ == "__main__":
    harness.run(follow)
