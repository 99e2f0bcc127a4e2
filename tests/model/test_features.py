import librosa
import numpy as np
import pytest

from streamgenre.model.features import DESCRIPTORS, denoised, extract_features
from tests.support import audio

RATE = 22_050
NOISE = np.random.default_rng(0).normal(0, 0.1, 2 * RATE).astype("f4")


def tone(hertz, peak=0.5):
    return audio.tone(hertz, 2, RATE, peak)


def measured(name, samples):
    return (
        extract_features(samples.reshape(-1, RATE), RATE, [name], denoise=False).mean(0).squeeze()
    )


@pytest.mark.parametrize(
    ("name", "samples", "expected", "tolerance"),
    [
        ("pitch", tone(440), 440, 1),
        ("pitch", tone(60), 60, 1.5),
        ("pitch", tone(400) + tone(600) + tone(800), 200, 1),  # the missing fundamental
        ("energy", tone(440), 0.5**2 / 2, 1e-3),
        ("energy", NOISE, 0.1**2, 1e-3),
        ("zero_crossings", tone(1000), 2 * 1000 / RATE, 1e-3),
        ("zero_crossings", NOISE, 0.5, 0.01),
        ("centroid", tone(1000) + tone(3000, 0.25), (2 * 1000 + 3000) / 3, 20),
        ("power_centroid", tone(1000) + tone(3000, 0.25), (4 * 1000 + 3000) / 5, 2),
        ("bark_centroid", tone(1000), 8.5, 0.05),
        ("roll_off", NOISE, 0.85 * RATE / 2, 60),
        ("tonality", tone(440), 1, 1e-6),
        ("tonality", NOISE, 10 * np.euler_gamma / np.log(10) / 60, 0.003),
        ("harmonicity", tone(220), 1, 0.02),
        ("harmonicity", NOISE, 0, 0.1),
        ("harmonic_ratio", tone(220) + tone(440) + tone(660), 1, 0.06),
        ("harmonic_ratio", NOISE, 0, 0.06),
        # On a bin, a Hann window leaves three lines, in the ratio 1 : 2 : 1.
        ("crest", tone(RATE / 32), 1025 / 2, 1),
        ("crest", NOISE, 3.1, 0.3),
        ("entropy", tone(RATE / 32), 1.5 * np.log(2) / np.log(1025), 0.002),
        ("entropy", NOISE, 1, 0.03),
        ("flux", tone(RATE / 32), 0, 1e-9),
    ],
)
def test_a_feature_of_a_known_signal(name, samples, expected, tolerance):
    assert measured(name, samples) == pytest.approx(expected, abs=tolerance)


def test_flux_counts_the_change_from_one_note_to_another():
    notes = np.where(np.arange(2 * RATE) // 4096 % 2, tone(RATE / 32), tone(RATE / 16))
    assert measured("flux", notes) > 10 * measured("flux", NOISE) > 0


def test_chroma_names_the_notes_of_a_chord():
    chord = sum(tone(hertz) for hertz in librosa.note_to_hz(["C5", "E5", "G5"]))
    assert set(measured("chroma", chord).argsort()[-3:]) == {0, 4, 7}


def test_contrast_is_highest_in_the_band_that_holds_a_tone():
    gain = measured("contrast", NOISE + tone(1200)) - measured("contrast", NOISE)
    assert gain.argmax() == 3  # 800 to 1600 Hz
    assert gain[3] > 10


@pytest.mark.parametrize("count", [13, 20])
def test_mfccs_are_librosas_and_level_moves_only_the_first(count):
    ours = measured(f"mfcc{count}", NOISE[:RATE])
    theirs = librosa.feature.mfcc(y=NOISE[:RATE], sr=RATE, n_mfcc=count, center=False).mean(1)
    np.testing.assert_allclose(ours, theirs, atol=1e-2)
    louder = measured(f"mfcc{count}", 10 * NOISE[:RATE])
    np.testing.assert_allclose(louder - ours, 20 * 128**0.5 * np.eye(count)[0], atol=1e-2)


def test_denoising_takes_the_noise_and_leaves_the_tones():
    clean = tone(440) + tone(3000, 0.1)
    left = denoised((clean + NOISE).reshape(2, RATE)).ravel() - clean
    assert left.var() < NOISE.var() / 10


@pytest.mark.parametrize("denoise", [False, True])
def test_a_second_does_not_depend_on_its_batch_and_silence_is_zeros(denoise):
    music = audio.demo_part("electronic", 1, RATE)
    seconds = np.array([music, 0 * music, 1e-4 * music, np.ones(RATE)], "f4")
    together = extract_features(seconds, RATE, list(DESCRIPTORS), denoise=denoise)
    assert np.isfinite(together).all()
    assert not together[1].any()
    for second, row in zip(seconds[:3], together, strict=False):
        alone = extract_features(second[None], RATE, list(DESCRIPTORS), denoise=denoise)
        np.testing.assert_allclose(alone[0], row, rtol=1e-3, atol=1e-3)
