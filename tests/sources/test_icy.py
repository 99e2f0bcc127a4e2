import io
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.sources.icy import without_titles
from tests.support.web import with_titles


def read_all(framed, interval, sizes=(4096,)):
    """The network delivers chunks of changing size."""
    file, titles = io.BytesIO(framed), []
    chunks = itertools.takewhile(bool, map(file.read, itertools.cycle(sizes)))
    return b"".join(without_titles(chunks, interval, "", titles.append)), titles


@given(
    st.binary(min_size=64, max_size=600),
    st.integers(1, 64),
    st.lists(st.none() | st.text("abé'; -=", max_size=40).filter(lambda x: "='" not in x)),
    st.lists(st.integers(1, 70), min_size=1, max_size=5),
)
def test_audio_and_titles_come_apart_however_reads_fall(audio, interval, titles, sizes):
    blocks = len(audio) // interval
    framed = with_titles(audio, interval, [x if x is None else x.encode() for x in titles])
    expected = [title.strip() for title in titles[:blocks] if title is not None]
    assert read_all(framed, interval, sizes) == (audio[: blocks * interval], expected)


@given(st.binary(max_size=300), st.integers(1, 20))
def test_any_bytes_are_survived(junk, interval):
    audio, _ = read_all(junk, interval)
    assert audio[:interval] == junk[:interval]


@pytest.mark.parametrize(
    ("sent", "title"), [(b"a\x1b[2J\r\nb", "a [2J b"), (b"x" * 400, "x" * 255), (b"\xe9", "é")]
)
def test_titles_are_made_safe_to_show(sent, title):
    assert read_all(with_titles(b"1234", 4, [sent]), 4)[1] == [title]
