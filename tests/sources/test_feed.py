import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.audio.decode import Block
from streamgenre.errors import AudioError
from streamgenre.sources.feed import Feed
from tests.support.waiting import until


def second(number):
    return Block(np.array([[number], [-number]], "f4"), 1)


@given(st.integers(1, 4), st.lists(st.sampled_from(["put", "put", "take"]), max_size=40))
def test_each_second_is_taken_in_order_or_counted_as_dropped(room, steps):
    feed, written, position = Feed((), lambda: None), 0, 0
    for step in [*steps, *["take"] * room]:
        if step == "put":
            feed.put(second(written := written + 1), max_waiting=room, timeout=0)
            assert feed.waiting <= room
        elif taken := feed.take():
            block, _, dropped = taken
            assert dropped == max(0, written - position - room)
            position += dropped + 1
            assert block.samples[0, 0] == position
    assert position == written


def test_a_writer_that_waits_loses_nothing_and_is_released_by_a_stop():
    feed = Feed((), lambda: None)

    def write():
        for number in range(100):
            feed.put(second(number), max_waiting=2, timeout=None)

    (writer := threading.Thread(target=write, daemon=True)).start()
    taken = [until(feed.take) for _ in range(20)]
    assert [(x[0].samples[0, 0], x[2]) for x in taken] == [(number, 0) for number in range(20)]
    until(lambda: feed.waiting == 2)
    feed.stop()
    until(lambda: not writer.is_alive())


def test_only_the_wanted_channels_are_queued():
    feed = Feed((2,), lambda: None)
    feed.put(second(5), max_waiting=1, timeout=0)
    assert feed.take()[0].samples.tolist() == [[-5]]
    with pytest.raises(AudioError, match="it has 2 channels, so no channel 3"):
        Feed((3,), lambda: None).put(second(5), max_waiting=1, timeout=0)
