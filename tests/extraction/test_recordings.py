"""Bad files, files that point at others, and the clock of the sound."""

import socket
import struct
import tracemalloc
from collections import Counter

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose

from affstore import InputError
from affstore.extraction import recordings, voice
from affstore.extraction.extractors import Extractor


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.aiff", "pcm_s16be", {}),
        ("a.flac", "flac", {}),
        ("a.mkv", "pcm_s16le", {}),
        ("a.mp3", "mp3", {}),
        ("a.m4a", "aac", {}),
        ("a.mp4", "aac", {"movflags": "faststart"}),
    ],
)
def test_a_file_that_is_cut_short_is_refused(movie, vowel, extract, name, codec, options):
    path = movie(sound=[(0, vowel((100, 300), 3))], name=name, codec=codec, **options)
    found = extract(path)
    assert found.time[0] == 0 and not found.notes
    assert found.pitch[150] == pytest.approx(200.3, abs=3)  # the MP3 encoder delays it by 33 ms
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut short|damaged"):
        extract(path)


def test_a_wav_that_was_piped_states_no_length(wav, vowel, extract):
    content = bytearray((path := wav(vowel(), subtype="PCM_16")).read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    path.write_bytes(content)
    assert len(extract(path).time) == 50


def test_a_bad_file_is_named_and_nothing_is_stored(store, wav, movie, scene, vowel, tmp_path):
    wav(vowel())
    bad = tmp_path / "clips/b.wav"
    for content, message in (
        (b"", "is empty"),
        (b"time,x\n0,1\n", "cannot be opened as a recording"),
        (wav(np.zeros(0), "x.wav").read_bytes(), "has no sound"),
        (wav(np.array([0, np.nan]), "x.wav").read_bytes(), "is damaged"),
        (movie([scene()], name="x.mkv").read_bytes(), "has no sound"),
    ):
        bad.write_bytes(content)
        with pytest.raises(InputError, match=f"b.wav {message}"):
            store.ingest(bad.parent, "d", extract="voice")
        assert not list(store.path.rglob("*.parquet"))
    with pytest.raises(InputError, match=r"a\.wav has no picture"):
        store.ingest(bad.with_stem("a"), "d", extract="lbp")


def test_silent_and_narrow_recordings_are_counted(store, wav, vowel, caplog):
    wav(np.zeros(4000), "clips/quiet.wav")
    store.ingest(wav(vowel(rate=8000), "clips/phone.wav", 8000).parent, "d", extract="voice")
    assert "1 recording is silent throughout (quiet.wav)" in caplog.text
    assert "1 recording is sampled below 16 kHz, and so lacks high tones (phone.wav)" in caplog.text


@pytest.mark.parametrize("suffix", [".wav", ".m3u8", ".ffconcat"])
def test_a_playlist_opens_nothing_else(wav, vowel, extract, suffix):
    real = wav(vowel())
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in (real.name, f"http://127.0.0.1:{server.getsockname()[1]}/a.wav"):
            for text in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile {target}\n",
            ):
                (playlist := real.with_name(f"list{suffix}")).write_text(text)
                with pytest.raises(InputError, match="cannot be opened as a recording"):
                    extract(playlist)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_data_reference_opens_nothing_else(movie, vowel, extract):
    real = movie(sound=[(0, vowel())], name="real.mov")
    content = bytearray(real.read_bytes())
    # The media data are now said to be in real.mov, by an alias record in place of the empty reference.
    record = bytes(10) + b"\x01v".ljust(40, b"\0") + b"\x08real.mov".ljust(80, b"\0")
    record += struct.pack(">HH", 1, 1) + bytes(16)
    record += struct.pack(">hH", 2, 10) + b"v:real.mov" + struct.pack(">hH", -1, 0)
    alias, start = struct.pack(">I4sI", 12 + len(record), b"alis", 0) + record, content.index(b"moov")
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = content.index(box, start) - 4
        struct.pack_into(">I", content, at, struct.unpack_from(">I", content, at)[0] + len(record))
    content[at + 16 : at + 28] = alias
    (pointer := real.with_name("pointer.mov")).write_bytes(content)
    with av.open(pointer.as_posix(), container_options={"enable_drefs": "1"}) as file:  # FFmpeg splits at /
        assert next(file.decode(audio=0)).samples, "the reference does not work"
    with pytest.raises(InputError, match=r"cut short|no sound"):
        extract(pointer)


def test_sound_that_starts_late_or_breaks_off_keeps_its_place(movie, scene, vowel, extract):
    found = extract(movie([scene()], sound=[(0.2, vowel(150)), (1.5, vowel(250))]))
    assert_allclose(found.time, np.r_[20:70, 150:200] / 100)
    assert_allclose(found.pitch[[25, 75]], [150, 250], rtol=0.01)
    assert "breaks off" in found.notes


def test_memory_does_not_grow_with_the_length(wav, vowel, monkeypatch):
    def peak(seconds):
        path = wav(np.tile(vowel(seconds=1), seconds), subtype="PCM_16")
        tracemalloc.start()
        try:
            for _ in Extractor("voice").rows(path, None, Counter()):
                pass
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(voice, "_BLOCK_ROWS", 100)
    peak(1)
    assert peak(16) < peak(4) + 4 * recordings.RATE * 4


def test_whole_numbers_saved_as_floats_are_pointed_out(wav, vowel, extract):
    assert "beyond full scale" in extract(wav(vowel() * 32768)).notes
    assert not extract(wav(vowel() * 4)).notes
