"""However the bytes are split, the result is the same, and every line comes out once: shown, or counted."""

from hypothesis import given
from hypothesis import strategies as st
from native_lines import HARMLESS, PROBLEM, SYMPTOM, UNKNOWN

from tfnbcheck.diagnose.sieve import LINE_LIMIT, RECORD_PATIENCE, Sieve
from tfnbcheck.diagnose.tally import Tally
from tfnbcheck.model import messages
from tfnbcheck.model.messages import Origin

ALLOCATOR = (
    "W0000 00:00:1.5 7 bfc_allocator.cc:497] Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.00GiB\n"
)
CHUNK = "I0000 00:00:1.5 7 bfc_allocator.cc:1053] Bin (256): Total Chunks: 1, Chunks in use: 1.\n"
DEVICE = "I0000 00:00:1.5 7 gpu_device.cc:1720] Found device 0 with properties: \n"
PLAIN = "'+ptx85' is not a recognized feature for this target (ignoring feature)\n"
RECORDS = [text.encode() for text in (HARMLESS, PROBLEM, SYMPTOM, ALLOCATOR, DEVICE, PLAIN)]
FOREIGN = [UNKNOWN.encode(), b"epoch 1\n", "größe ✓\r\n".encode(), b"\xff\xfe\0\n", b"x" * LINE_LIMIT + RECORDS[0]]
FOLLOWERS = [b"\n", b"=== Source Location Trace: ===\n", b"xla/service/a.cc:12\n", b"major: 8\n", CHUNK.encode()]
LEADS = [b"\r 20%", b"42", b"added"]


def runs(lines):
    """Repeats, so that the quick way for floods is taken too."""
    return st.lists(st.tuples(lines, st.integers(1, 4)), max_size=14).map(
        lambda pairs: [line for line, count in pairs for _ in range(count)]
    )


def sift(pieces, fold=True):
    sieve = Sieve(Tally(Origin("native")))
    sieve.fold = fold
    passed = b"".join(map(sieve.feed, pieces)) + sieve.finish()
    counts = {one.id: one.total for one in sieve.tally.sightings() if one.total}
    errors = counts.pop(messages.UNKNOWN, 0)
    return passed, sieve.held, counts, errors


def split(data, lines):
    """The lines in pieces, cut both between lines and within them."""
    whole, ends = b"".join(lines), [0]
    for line in lines:
        ends.append(ends[-1] + len(line))
    cuts = sorted(data.draw(st.lists(st.sampled_from(ends) | st.integers(0, len(whole)), max_size=12)))
    return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, len(whole)])]


@given(runs(st.sampled_from(RECORDS + FOREIGN + FOLLOWERS + LEADS) | st.binary(max_size=8)), st.booleans(), st.data())
def test_the_way_bytes_are_split_never_changes_the_result(lines, fold, data):
    assert sift(split(data, lines), fold) == sift(lines, fold) == sift([b"".join(lines)], fold)


@given(runs(st.sampled_from(RECORDS + FOREIGN)), st.data())
def test_known_records_are_counted_once_and_the_rest_passes_unchanged(lines, data):
    passed, held, counts, _ = sift(split(data, lines))
    assert passed == b"".join(line for line in lines if line in FOREIGN)
    assert held == sum(counts.values()) == sum(line in RECORDS for line in lines)


@given(runs(st.sampled_from(RECORDS + FOREIGN + FOLLOWERS)), st.data())
def test_every_line_comes_out_once_even_if_unfinished_ones_are_let_go(lines, data):
    sieve, passed = Sieve(Tally(Origin("native"))), b""
    for piece in split(data, lines):
        passed += sieve.feed(piece) + b"".join(sieve.release() for _ in range(data.draw(st.integers(0, 2))))
    passed += sieve.finish()
    assert passed.count(b"\n") + sieve.held == len(lines)
    remaining = iter(b"".join(lines))
    assert all(byte in remaining for byte in passed)  # in order, and nothing twice


@given(st.sampled_from(LEADS), st.sampled_from(RECORDS[:2]), st.integers(0, 3))
def test_what_stood_before_a_record_on_its_line_is_kept(lead, record, earlier):
    assert sift([record] * earlier + [record + lead + record + record])[:2] == (lead, earlier + 3)


def test_a_line_that_continues_a_record_is_not_counted_as_another():
    lines = [ALLOCATOR.encode(), CHUNK.encode()]
    assert sift(lines + lines + [b"".join(lines)])[:3] == (b"", 6, {"gpu-out-of-memory": 3})


def test_an_unfinished_record_waits_for_its_end_but_not_for_ever():
    sieve = Sieve(Tally(Origin("native")))
    assert sieve.feed(UNKNOWN[:-1].encode()) == b""
    assert [sieve.release() for _ in range(RECORD_PATIENCE + 1)] == [b""] * RECORD_PATIENCE + [UNKNOWN[:-1].encode()]


def test_an_overlong_line_ends_with_its_cell():
    sieve = Sieve(Tally(Origin("native")))
    assert len(sieve.feed(b"x" * 2 * LINE_LIMIT) + sieve.finish()) == 2 * LINE_LIMIT
    assert sieve.feed(RECORDS[0]) == b""
