"""The two kinds of capture file."""

import struct

import pytest
from flows.packets.frames import T0, Pcapng, as_pcap, ethernet, ipv4, udp

from botsieve import InputError, read_flows
from botsieve.errors import InputWarning
from botsieve.flows.packets import files
from botsieve.flows.packets.packet_times import latest_time
from botsieve.flows.report import FileReport

PACKET = ipv4(udp())
FRAME = ethernet(PACKET)
OUT = Pcapng()
SOUND = OUT.section() + OUT.interface() + OUT.packet(FRAME)


def frames(data, size=10**6):
    """The milliseconds after T0, link and bytes of each; and whether the file is cut short."""
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    report = FileReport("x")
    found = [
        (each["time"] - T0 * 1000, each["link"], block.data[each["start"] : each["end"]].tobytes())
        for block in files.blocks(chunks, report)
        for each in block.packets
    ]
    return found, report.cut_short


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("magic", "fraction"), [(0xA1B2C3D4, 250_999), (0xA1B23C4D, 250_999_999), (0xA1B2CD34, 250_000)]
)
def test_each_kind_of_pcap_in_chunks_of_any_size(order, magic, fraction):
    data = as_pcap([FRAME, b"", FRAME], order=order, magic=magic, fraction=fraction)
    for size in 1, 7, 10**6:
        assert frames(data, size) == ([(250, 1, FRAME), (250, 1, b""), (250, 1, FRAME)], False)


def test_sections_of_both_byte_orders_with_their_own_links_and_clocks():
    data = b""
    for out in Pcapng("<"), Pcapng(">"):
        data += out.section() + out.interface(1, 9) + out.block(5, "I", 0)
        data += out.packet(FRAME, T0 * 10**9 + 10**6) + out.interface(101, 128 | 10, offset=T0)
        data += out.packet(PACKET, 512, interface=1) + out.old_packet(PACKET, 1024, interface=1)
        data += out.simple_packet(FRAME)
    expected = [(1, 1, FRAME), (500, 101, PACKET), (1000, 101, PACKET), (1000, 1, FRAME)] * 2
    for size in 1, 7, 10**6:
        assert frames(data, size) == (expected, False)


def test_more_packets_than_a_block_holds():
    assert frames(SOUND + OUT.packet(FRAME) * 9000) == ([(0, 1, FRAME)] * 9001, False)


DAMAGE = {
    "a huge frame": as_pcap([FRAME]) + struct.pack("<4I", T0, 0, 2**31, 2**31) + FRAME,
    "an empty block": SOUND + bytes(12) + SOUND,
    "a huge block": SOUND + struct.pack("<3I", 6, 2**31, 0),
    "two sizes": SOUND + OUT.packet(FRAME)[:-4] + bytes(4),
    "a frame beyond its block": SOUND + OUT.block(6, "5I", 0, 0, 0, 60, 60) + SOUND,
    "no such interface": SOUND + OUT.packet(FRAME, interface=1),
    "an absurd clock": SOUND + OUT.interface(resolution=100),
    "too many interfaces": SOUND + OUT.interface() * files.MOST_INTERFACES,
    "no byte order": SOUND + OUT.section().replace(b"\x4d", b"\0"),
    "zeros": as_pcap([FRAME]) + bytes(4096),
}
CAUSES = {
    "a huge frame": "a frame of more than 262,144 bytes",
    "an empty block": "a block of an impossible size",
    "a huge block": "a block of an impossible size",
    "two sizes": "a block whose two sizes differ",
    "a frame beyond its block": "a frame that is longer than its block",
    "no such interface": "a packet of an interface that is not described",
    "an absurd clock": "an interface with an impossible clock",
    "too many interfaces": "more than 4,096 interfaces",
    "no byte order": "a section without a byte order",
    "zeros": "zeros in place of a packet",
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_file_is_read_up_to_its_damage(saved, name):
    with pytest.warns(InputWarning) as caught:
        assert read_flows(saved(DAMAGE[name]))["packets"].to_list() == [1]
    cause, cut = (str(each.message) for each in caught)
    assert CAUSES[name] in cause and "cut short" in cut


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_damage_is_placed_by_its_byte(size):
    with pytest.warns(InputWarning, match=f"damaged at byte {len(SOUND)},"):
        assert frames(DAMAGE["two sizes"], size) == ([(0, 1, FRAME)], True)


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_files_that_were_joined_with_cat(size):
    parts = [as_pcap([FRAME]), as_pcap([PACKET], 101, order=">", magic=0xA1B23C4D), as_pcap([])]
    parts += [SOUND, as_pcap([FRAME], magic=0xA1B2CD34), SOUND, as_pcap([FRAME], order=">")]
    expected = [(0, 1, FRAME), (0, 101, PACKET), *[(0, 1, FRAME)] * 4]
    assert frames(b"".join(parts), size) == (expected, False)


@pytest.mark.parametrize(("ticks", "offset"), [(2**64 - 1, 0), (0, -(2**39))])
def test_a_packet_with_an_impossible_time_is_passed_over(ticks, offset):
    data = SOUND + OUT.interface(offset=offset) + OUT.packet(FRAME, ticks, 1) + OUT.packet(FRAME)
    with pytest.warns(InputWarning, match="dated before 1970 or after 2199"):
        assert frames(data) == ([(0, 1, FRAME)] * 2, False)
    assert latest_time(data) == T0 * 10**6  # and this look ahead warns of nothing


def test_the_padding_of_a_clipped_simple_packet_is_not_part_of_it():
    clipped = OUT.block(3, "I", len(FRAME), rest=FRAME[:41])
    data = OUT.section() + OUT.interface(snap=41) + OUT.packet(b"") + clipped
    assert frames(data)[0][1] == (0, 1, FRAME[:41])


@pytest.mark.parametrize("data", [as_pcap([])[:20], SOUND[:26], SOUND[:8] + bytes(99)])
def test_a_file_without_a_whole_header_is_refused(saved, data):
    with pytest.raises(InputError, match="its header is cut or damaged"):
        read_flows(saved(data))
