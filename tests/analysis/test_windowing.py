import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamgenre import AudioError, Listener, Model
from streamgenre.analysis.analyzer import Analyzer, analyse
from streamgenre.audio.decode import Block
from tests.support.audio import demo_part


def programme(rate):
    return np.concatenate(
        [demo_part(name, 6.3, rate) for name in ("classical", "speech", "electronic")]
    )


def seconds_of(samples):
    return [
        Block(second, 16_000)
        for second in samples[: len(samples) // 16_000 * 16_000].reshape(-1, 1, 16_000)
    ]


def genres_of(windows):
    return np.array([window.genres for window in windows])


@settings(max_examples=15)
@given(st.sampled_from([16_000, 44_100]), st.lists(st.integers(0, 850_000), max_size=30))
def test_any_block_sizes_give_the_estimates_of_one_pass(model, rate, cuts):
    samples = programme(rate)
    whole, listener = Listener(rate, model=model).push(samples), Listener(rate, model=model)
    pieces = [x for block in np.split(samples, sorted(cuts)) for x in listener.push(block)]
    assert [x.end_seconds for x in pieces] == list(range(3, 19))
    for piece, expected in zip(pieces, whole, strict=True):
        assert (piece.state, piece.genre) == (expected.state, expected.genre)
        assert piece.probabilities == pytest.approx(expected.probabilities, abs=1e-4)


def test_a_batch_of_sources_gives_what_each_gives_alone(model):
    sources = [
        seconds_of(demo_part(name, 14, 16_000)) for name in ("classical", "speech", "electronic")
    ]
    analyzers = [Analyzer(model) for _ in sources]
    steps = [analyse(analyzers, [own[n : n + 1] for own in sources]) for n in range(14)]
    for index, seconds in enumerate(sources):
        together = genres_of(step[index][0] for step in steps)
        assert together == pytest.approx(genres_of(Analyzer(model).windows(seconds)), abs=1e-4)


def test_each_second_is_encoded_once_and_a_window_is_the_last_twelve(monkeypatch):
    model, encoded, predicted = Model(), [], []
    graphs = model.graphs[0]
    encode, predict = graphs.encode, graphs.predict
    monkeypatch.setattr(graphs, "encode", lambda *x: encoded.append(encode(*x)) or encoded[-1])
    monkeypatch.setattr(
        graphs, "predict", lambda windows: predicted.append(windows) or predict(windows)
    )
    listener = Listener(16_000, model=model)
    for block in np.array_split(programme(16_000), 7):
        listener.push(block)
    encodings = np.concatenate([result[0][0] for result in encoded])
    assert len(encodings) == 18
    padded = np.pad(encodings, ((11, 0), (0, 0)))
    assert np.array_equal(np.concatenate(predicted), [padded[n : n + 12] for n in range(18)])


def test_outputs_that_are_not_numbers_are_dropped(monkeypatch):
    model = Model()
    predict = model.graphs[0].predict
    monkeypatch.setattr(
        model.graphs[0],
        "predict",
        lambda x: predict(x * np.array([1, np.nan, 1], "f4")[:, None, None]),
    )
    analyzer = Analyzer(model)
    assert [
        x.end_seconds for x in analyzer.windows(seconds_of(demo_part("speech", 3, 16_000)))
    ] == [1, 3]


def test_integer_and_stereo_samples_are_the_same_audio(model):
    samples = demo_part("electronic", 4)
    expected = Listener(48_000, model=model).push(samples)[-1]
    pcm = (np.column_stack([samples, samples]) * 32768).astype("i2")
    estimate = Listener(48_000, model=model).push(pcm)[-1]
    assert estimate.level_dbfs == pytest.approx(expected.level_dbfs, abs=0.01)
    assert estimate.probabilities == pytest.approx(expected.probabilities, abs=0.02)
    with pytest.raises(AudioError, match=r"\(frames, channels\)"):
        Listener(48_000, model=model).push(pcm.T)
