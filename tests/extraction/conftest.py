"""Generated sound and video. The one face is the astronaut's, whose portrait comes with scikit-image."""

import json
from collections import Counter
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import polars as pl
import pytest
import soundfile
from PIL import Image
from skimage import data

from affstore.extraction.extractors import Extractor


@pytest.fixture(scope="session")
def vowel():
    """Ten harmonics that fall by 6 dB an octave. `hertz` may be a pair, to glide between."""

    def make(hertz=200, seconds=0.5, rate=16_000):
        start, end = np.broadcast_to(hertz, 2)
        time = np.arange(round(seconds * rate)) / rate
        phase = 2 * np.pi * (start * time + (end - start) * time**2 / (2 * seconds))
        return sum(0.2 / n * np.sin(n * phase) for n in range(1, 11) if n * max(start, end) < 6500)

    return make


@pytest.fixture
def wav(tmp_path):
    def write(samples, name="clips/a.wav", rate=16_000, subtype="FLOAT"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate, subtype)
        return path

    return write


@pytest.fixture(scope="session")
def scene():
    """A grey frame of 320 x 200 with a portrait at each (left, side)."""
    portrait = Image.fromarray(data.astronaut()).convert("L").crop((135, 30, 315, 210))

    def make(*places, tilt=0):
        frame = Image.new("L", (320, 200), 128)
        for left, side in places:
            frame.paste(portrait.rotate(tilt, Image.Resampling.BICUBIC).resize((side, side)), (left, 20))
        return np.array(frame)

    return make


@pytest.fixture
def movie(tmp_path):
    """Write grey pictures, without loss, at times in milliseconds. `sound` is (start, samples) at 16 kHz."""

    def write(
        pictures=(), times=None, sound=(), name="clips/a.mkv", codec="pcm_s16le", shown=None, **options
    ):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with av.open(path, "w", container_options=options) as file:
            if len(pictures):
                video = file.add_stream("png" if path.suffix == ".mov" else "ffv1", 25)
                video.cctx.height, video.cctx.width = pictures[0].shape
                video.cctx.pix_fmt, video.cctx.time_base = "gray", Fraction(1, 1000)
                if shown:
                    video.set_display_rotation(*shown)
            audio = file.add_stream(codec, 16_000, layout="mono") if sound else None
            for picture, time in zip(pictures, times or range(0, 10**6, 40), strict=False):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "gray")
                frame.pts, frame.time_base = time, Fraction(1, 1000)
                file.mux(video.encode(frame))
            for start, samples in sound:
                for at in range(0, len(samples), 777):
                    some = np.round(samples[None, at : at + 777] * 32768).astype(np.int16)
                    frame = av.AudioFrame.from_ndarray(some, "s16", "mono")
                    frame.sample_rate, frame.time_base = 16_000, Fraction(1, 16_000)
                    frame.pts = round(start * 16_000) + at
                    file.mux(audio.encode(frame))
            for stream in file.streams:
                file.mux(stream.encode())
        return path

    return write


@pytest.fixture(scope="session")
def extract():
    def run(path, name="voice", fps=None, face=None):
        extractor, notes = Extractor(name, fps=fps), Counter()
        blocks = list(extractor.rows(path, face, notes))
        values = np.vstack([rows.values for rows in blocks])
        return SimpleNamespace(
            time=np.concatenate([rows.time for rows in blocks]),
            values=values,
            notes=" ".join(f"{text} {count}" for text, count in notes.items() if count),
            **dict(zip(extractor.columns(), values.T, strict=True)),
        )

    return run


@pytest.fixture
def clips(wav, vowel, tmp_path):
    """Four people, each with two high and two low clips, and a table that says so."""
    random, lines = np.random.default_rng(0), ["sequence,subject,tone"]
    for person, take in np.ndindex(4, 4):
        tone, hertz = (("low", 120), ("high", 260))[take % 2]
        sound = vowel(hertz + random.uniform(-15, 15)) + random.normal(0, 0.003, 8000)
        wav(sound, f"clips/P{person}_{tone}_{take}.wav")
        lines.append(f"P{person}_{tone}_{take},P{person},{tone}")
    (tmp_path / "clips.csv").write_text("\n".join(lines))
    return tmp_path / "clips", {"sequence_table": tmp_path / "clips.csv", "label": "tone"}


@pytest.fixture
def manifest(store):
    path = store.path / "warehouse/manifest.json"
    return SimpleNamespace(path=path, read=lambda: json.loads(path.read_text())["datasets"]["d"])


@pytest.fixture
def exported(store, tmp_path):
    def read(dataset="d"):
        path = tmp_path / f"{dataset}.parquet"
        path.unlink(missing_ok=True)
        store.export(dataset, path)
        return pl.read_parquet(path)

    return read
