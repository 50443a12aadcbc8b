"""Every text file's first lines are tried against each format's patterns."""

import pytest

from botsieve import InputError, read_flows

HEADING = "Jan  1 00:00:02 host program: "


@pytest.mark.parametrize(
    ("start", "piece"),
    [("", "eni-a "), ("2 a eni-a ", "a."), ("  PACKETS", " "), (HEADING, "{ "), (HEADING, ' {"')],
)
def test_a_line_that_nearly_fits_at_every_word_is_refused(tmp_path, start, piece):
    """A pattern that starts afresh at each word would take hours over it."""
    (path := tmp_path / "log").write_text(start + piece * 200_000 + "!\n")
    with pytest.raises(InputError):
        read_flows(path)
