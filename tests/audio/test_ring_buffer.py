import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.audio.decode import Block
from streamgenre.audio.ring_buffer import RingBuffer, SecondCutter

RATE = 7


@given(st.integers(1, 4), st.lists(st.none() | st.integers(0, 6 * RATE), max_size=40))
def test_each_second_is_read_whole_and_in_order_or_counted_as_dropped(slots, steps):
    """A number writes that many frames, and None reads."""
    ring, written, position = RingBuffer(RATE, 2, slots), 0, 0
    for frames in [*steps, *[None] * slots]:
        if frames is not None:
            values = np.arange(written, written := written + frames)
            ring.write(np.stack([values, -values]), now=written / RATE)
            assert ring.waiting <= slots
        elif taken := ring.read():
            (samples, _), captured, dropped = taken
            assert not dropped or written > (position + slots) * RATE
            position += dropped + 1
            expected = np.arange((position - 1) * RATE, position * RATE)
            assert samples.tolist() == [expected.tolist(), (-expected).tolist()]
            assert abs(captured - position) < 1e-9
    assert position == written // RATE or slots == 1


@given(st.integers(1, 4), st.lists(st.integers(1, RATE), max_size=40))
def test_a_writer_that_waits_while_the_ring_is_full_loses_nothing(slots, sizes):
    ring = RingBuffer(RATE, 1, slots + 1)
    for size in sizes:
        while ring.full:
            assert ring.read()[2] == 0
        ring.write(np.zeros((1, size)))
    assert all(taken[2] == 0 for taken in iter(ring.read, None))


@given(st.lists(st.sampled_from([0, 1, 3, RATE, RATE, 2 * RATE, 30]), max_size=20))
def test_the_cutter_gives_the_same_seconds_for_any_blocks(sizes):
    samples = np.arange(sum(sizes), dtype="f4")[None]
    blocks = [Block(part, RATE) for part in np.split(samples, np.cumsum(sizes, dtype=int), 1)]
    seconds = [second.samples[0].tolist() for second in SecondCutter().cut(blocks)]
    assert seconds == samples[0, : sum(sizes) // RATE * RATE].reshape(-1, RATE).tolist()
