"""The descriptors, on signals with known answers and against Kaldi and Praat."""

import kaldi_native_fbank as kaldi
import numpy as np
import parselmouth
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from affstore.extraction import voice

INNER = slice(5, -5)


@pytest.fixture
def speech(vowel):
    """A glide, a hiss and a pause, in turn."""
    random = np.random.default_rng(0)
    sound = np.concatenate([vowel((110, 240), 0.8), random.normal(0, 0.03, 4000), np.zeros(4000), vowel()])
    return sound + random.normal(0, 0.001, len(sound))


@pytest.mark.parametrize("hertz", [65, 100, 173.3, 310, 520, 780])
def test_pitch_is_the_fundamental(wav, vowel, extract, hertz):
    found = extract(wav(vowel(hertz)))
    assert_allclose(found.pitch[INNER], hertz, rtol=0.003)
    assert found.voiced[INNER].all()


def test_pitch_needs_no_energy_at_the_fundamental(wav, extract):
    sound = sum(0.1 * np.sin(2 * np.pi * n * 150 * np.arange(8000) / 16_000) for n in (3, 4, 5))
    assert_allclose(extract(wav(sound)).pitch[INNER], 150, rtol=0.003)


def test_a_glide_is_heard_at_the_middle_of_each_row(wav, vowel, extract):
    found = extract(wav(vowel((100, 300), 1)))
    assert_array_equal(found.time, np.arange(100) / 100)
    assert_allclose(found.pitch[INNER], 100 + 200 * (found.time[INNER] + 0.005), atol=0.5)
    assert_allclose(found.pitch_change[INNER], 12 * 2 / found.pitch[INNER] / np.log(2), rtol=0.1)


def test_a_tone_has_its_energy_and_its_place_in_the_spectrum(wav, extract):
    found = extract(wav(0.3 + 0.5 * np.sin(2 * np.pi * 2000 * np.arange(8000) / 16_000 + 1)))
    assert_allclose(found.energy[INNER], 10 * np.log10(0.5**2 / 2), atol=0.01)
    assert_allclose(found.centroid[INNER], 2000, atol=2)
    assert_allclose(found.roll_off50[INNER], 2000)
    assert_allclose(found.zero_crossings[INNER], 4000, rtol=0.02)
    assert_allclose(found.band_1000_4000[INNER], 0, atol=0.01)


def test_noise_has_no_pitch_and_lowers_the_hnr_by_its_power(wav, vowel, extract):
    noise = np.random.default_rng(0).normal(0, 0.1, 16_000)
    found = extract(wav(noise))
    assert np.isnan(found.pitch).all() and not found.voiced.any()
    assert found.centroid.mean() == pytest.approx(3500, rel=0.02)
    low, sound = signal.sosfilt(signal.butter(10, 1800, fs=16_000, output="sos"), noise), vowel(seconds=1)
    expected = 10 * np.log10(sound.var() / low.var())
    assert np.median(extract(wav(sound + low)).hnr[INNER]) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(("jitter", "shimmer"), [(0, 0), (0.02, 0), (0, 0.1)])
def test_jitter_and_shimmer_are_the_changes_between_cycles(wav, extract, jitter, shimmer):
    turns = np.resize([-0.5, 0.5], 80)
    pulses = np.zeros(8100)
    pulses[np.cumsum(np.round(100 * (1 + jitter * turns))).astype(int)] = 0.3 * (1 + shimmer * turns)
    ring = np.exp(-np.arange(80) / 12) * np.sin(np.arange(80) / 8)
    found = extract(wav(np.convolve(pulses, ring)[:8000]))
    assert_allclose(found.pitch[INNER], 160, rtol=0.015)
    assert_allclose(found.jitter[INNER], jitter, atol=0.002)
    assert_allclose(found.shimmer[INNER], shimmer, atol=0.01)


@pytest.mark.parametrize("offset", [0, 0.25])
def test_digital_silence_has_no_pitch_no_spectrum_and_no_infinity(wav, vowel, extract, offset):
    found = extract(wav(offset + np.concatenate([vowel(), np.zeros(32_000), vowel()])))
    pause = slice(54, 246)
    assert not np.isinf(found.values).any()
    assert np.isnan([found.pitch[pause], found.mfcc1[pause], found.centroid[pause]]).all()
    assert_allclose(found.energy[pause], -100, atol=1e-4)
    assert not np.any([found.voiced[pause], found.loudness[pause], found.periodicity[pause]])


def test_mfccs_agree_with_kaldi(wav, speech, extract):
    options = kaldi.MfccOptions()
    frames, mel = options.frame_opts, options.mel_opts
    frames.dither, frames.preemph_coeff, frames.window_type, frames.snip_edges = 0, 0, "hamming", False
    mel.num_bins, mel.low_freq, mel.high_freq, options.cepstral_lifter = 26, 20, 7000, 0
    theirs, found = kaldi.OnlineMfcc(options), extract(wav(speech))
    theirs.accept_waveform(16_000, (speech * 32768).tolist())
    theirs.input_finished()
    # Kaldi takes natural logarithms, and its triangles are straight in mels rather than in hertz.
    expected = np.array([theirs.get_frame(row) for row in range(len(found.time))]) * 10 / np.log(10)
    for number in range(1, 13):
        assert_allclose(getattr(found, f"mfcc{number}")[INNER], expected[INNER, number], atol=0.6)
    change = np.abs(signal.savgol_filter(expected[:, 1], 5, 1, deriv=1))
    assert_allclose(found.mfcc1_change[INNER], change[INNER], atol=0.1)


def test_pitch_and_energy_agree_with_praat(wav, speech, extract):
    found, sound = extract(wav(speech)), parselmouth.Sound(speech, 16_000)
    pitch, intensity = sound.to_pitch_ac(0.005, 60, pitch_ceiling=800), sound.to_intensity(130, 0.005)
    steady = np.r_[5:75, 85:100, 110:125, 135:175]
    times = found.time[steady] + 0.005
    assert_allclose(found.pitch[steady], [pitch.get_value_at_time(time) for time in times], rtol=0.005)
    # Praat's decibels count from 20 micropascals.
    expected = np.array([intensity.get_value(time) for time in times]) + 20 * np.log10(2e-5)
    assert_allclose(found.energy[steady], expected, atol=0.5)


def test_blocks_can_be_cut_anywhere(wav, speech, extract, monkeypatch):
    whole = extract(wav(speech))
    monkeypatch.setattr(voice, "_BLOCK_ROWS", 7)
    assert_allclose(extract(wav(speech)).values, whole.values, rtol=1e-4, atol=1e-4)


def test_the_container_and_the_channels_change_nothing(wav, movie, speech, extract):
    whole = np.round(speech * 32768).astype(np.int16)
    expected = extract(wav(whole, subtype="PCM_16")).values
    for path in (
        wav(whole, "a.flac", subtype="PCM_16"),
        wav(np.column_stack([whole, whole]), "b.wav", subtype="PCM_24"),
        wav(np.column_stack([whole / 16384, 0 * speech]), "c.wav"),
        wav(np.column_stack([whole] * 4), "d.aiff", subtype="PCM_16"),
        movie(sound=[(0, speech)]),
    ):
        assert_array_equal(extract(path).values, expected, str(path))


@pytest.mark.parametrize("rate", [22_050, 44_100, 48_000])
def test_the_sample_rate_changes_little(wav, speech, extract, rate):
    expected, found = (
        extract(wav(speech)),
        extract(wav(signal.resample_poly(speech, rate, 16_000), rate=rate)),
    )
    assert_array_equal(found.time, expected.time)
    assert_allclose(found.pitch, expected.pitch, rtol=1e-3)
    for name in ("mfcc1", "mfcc12", "alpha_ratio", "energy_voiced"):
        assert np.nanmean(np.abs(getattr(found, name) - getattr(expected, name))) < 0.2, name


@pytest.mark.parametrize("samples", [1, 80, 81, 160, 161, 1000])
def test_every_sample_of_a_short_clip_is_in_a_row(wav, vowel, extract, samples):
    assert len(extract(wav(vowel()[5 : 5 + samples])).values) == -(-samples // 160)
