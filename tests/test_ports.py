import socket
import subprocess
import sys
from pathlib import Path

from ports import BLOCK, spare_port


def test_no_other_process_is_given_a_port_of_ours():
    ours = {spare_port() for _ in range(BLOCK)}
    program = f"from ports import spare_port; print(*(spare_port() for _ in range({BLOCK})))"
    theirs = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent)
    assert len(ours) > 1
    assert not ours & set(map(int, theirs.split()))


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", taken := spare_port())):
        assert taken not in {spare_port() for _ in range(BLOCK)}
