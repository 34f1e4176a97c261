"""Decodes one local file: its sound as mono at 16 kHz, and its picture as upright grey frames."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from affstore.errors import InputError

RATE = 16_000
HOP = RATE // 100  # samples in a row of sound

# Containers that hold their own data. A playlist or a concat list is none of them, and with no protocol
# allowed, FFmpeg can read nothing but the handle that it is given.
_SEALED = {
    "format_whitelist": "wav,w64,aiff,au,caf,nistsphere,flac,mp3,aac,ogg,amr,"
    "mov,matroska,avi,asf,flv,mpeg,mpegts",
    "protocol_whitelist": "none",
}
# Encoders pad and round, so a stated length or a timestamp may be off by this many seconds.
_SHORTFALL, _JUMP = 0.25, 0.05
_HEADER_BYTES = 64
# Full scale is 1. Codecs and mixes overshoot it, but only whole numbers saved as floats go this far.
_LOUDEST = 16
# A writer that cannot go back to its header leaves a length near one of these there.
_UNKNOWN_LENGTHS = (1 << 31, 1 << 32)

Samples = NDArray[np.float32]
Picture = NDArray[np.uint8]


@contextmanager
def opened(path: Path, notes: Counter[str]) -> Iterator["Recording"]:
    with path.open("rb") as handle:
        _check_size(path, handle.read(8))
        handle.seek(0)
        try:
            container = av.open(handle, "r", container_options=_SEALED)
        except (av.FFmpegError, OSError):
            raise InputError(
                f"{path} cannot be opened as a recording. It is damaged, or is something else, such as a "
                "table or a playlist."
            ) from None
        with container:
            try:
                yield Recording(path, container, notes)
            except av.FFmpegError as error:
                raise InputError(f"{path} is damaged or cut short: {error.strerror}.") from None


def _check_size(path: Path, start: bytes) -> None:
    """FFmpeg takes a WAV, AVI or AIFF file to be as long as what is left of it."""
    if not start:
        raise InputError(f"{path} is empty.")
    if start[:4] in (b"RIFF", b"FORM"):
        stated = int.from_bytes(start[4:], "little" if start[:4] == b"RIFF" else "big")
        size = path.stat().st_size
        if stated > size + _HEADER_BYTES and all(abs(stated - n) > 1 << 16 for n in _UNKNOWN_LENGTHS):
            raise InputError(f"{path} is cut short: it has {size:,} of its {stated + 8:,} bytes.")


class Recording:
    """An open file, which can be read once. Its sound and its picture share one time 0."""

    def __init__(self, path: Path, container: Any, notes: Counter[str]) -> None:
        self.path, self.notes, self._container = path, notes, container
        self._start = (container.start_time or 0) / av.time_base
        # Where the sound starts late or breaks off: the seconds heard until then, and all those missed.
        self._heard, self._missed = [0.0], [0.0]

    def sound(self, rows: int, margin: int = 0) -> Iterator[tuple[NDArray[np.float64], Samples]]:
        """Yield the times and samples of so many rows, with `margin` samples more on either side.

        Samples beyond the recording are NaN. The cuts do not depend on how the file is packed.
        """
        size, first, peak = rows * HOP, 0, 0.0
        waiting, count = [np.full(margin, np.nan, np.float32)], margin
        for samples in self._mono():
            waiting.append(samples)
            count += len(samples)
            peak = max(peak, float(abs(samples).max(initial=0)))
            while count >= size + 2 * margin:
                joined = np.concatenate(waiting)
                yield self._times(first, rows), joined[: size + 2 * margin]
                waiting, count, first = [joined[size:]], count - size, first + rows
        if left := -((margin - count) // HOP):
            padding = np.full(left * HOP + 2 * margin - count, np.nan, np.float32)
            yield self._times(first, left), np.concatenate([*waiting, padding])
        elif not first:
            raise InputError(f"{self.path} has no sound.")
        self.notes["{count} [recording is|recordings are] silent throughout."] += peak == 0
        text = "{count} [recording has|recordings have] samples far beyond full scale. Scale them to -1 to 1."
        self.notes[text] += peak > _LOUDEST

    def _times(self, first: int, rows: int) -> NDArray[np.float64]:
        steps, per_second = np.arange(first, first + rows), RATE // HOP
        missed = np.array(self._missed)[np.searchsorted(self._heard, steps / per_second, "right") - 1]
        return (steps + np.round(missed * per_second)) / per_second

    def _mono(self) -> Iterator[Samples]:
        frames = self._timed(self._decoded(self._stream("audio", "sound")))
        slowest = RATE
        for (rate, _, _), alike in groupby(frames, lambda f: (f.sample_rate, f.format.name, f.layout.name)):
            slowest = min(slowest, rate)
            # FFmpeg's own mix to mono would make a stereo file 3 dB louder.
            resampler = av.AudioResampler("flt", rate=RATE)
            for frame in alike:
                yield from map(self._averaged, resampler.resample(frame))
            yield from map(self._averaged, resampler.resample(None))
        text = "{count} [recording is|recordings are] sampled below 16 kHz, and so [lacks|lack] high tones."
        self.notes[text] += slowest < RATE

    def _averaged(self, frame: Any) -> Samples:
        channels = frame.to_ndarray().reshape(frame.samples, -1)
        if not np.isfinite(channels).all():
            raise InputError(f"{self.path} is damaged: some of its samples are not numbers.")
        return np.einsum("ij->i", channels) / channels.shape[1]

    def _timed(self, frames: Iterator[Any]) -> Iterator[Any]:
        """Note where sound is missing, so that what follows keeps its place beside the labels."""
        heard = 0.0
        for frame in frames:
            missed = 0.0 if frame.time is None else frame.time - self._start - heard
            if missed > self._missed[-1] + (_JUMP if heard else 0):
                self._heard.append(heard)
                self._missed.append(missed)
                self.notes["The sound breaks off {count} [time|times]."] += heard > 0
            heard += frame.samples / frame.sample_rate
            yield frame

    def pictures(self, fps: float | None) -> Iterator[tuple[int, float, Picture]]:
        """Yield each frame's number from 0, its time and its picture."""
        stream, reformatter = self._stream("video", "picture"), VideoReformatter()
        frames = self._in_order(self._decoded(stream))
        if fps and fps < float(stream.average_rate or np.inf):
            frames = _thinned(frames, fps)
        aspect, matrix = float(stream.sample_aspect_ratio or 1), None
        for number, time, frame in frames:
            if matrix is None:
                shown = frame.side_data.get("DISPLAYMATRIX")
                matrix = np.eye(3) if shown is None else np.frombuffer(bytes(shown), np.int32).reshape(3, 3)
            grey = reformatter.reformat(frame, round(frame.width * aspect), frame.height, "gray", threads=1)
            yield number, time, _upright(np.asarray(grey.to_ndarray(), np.uint8), matrix)
        if matrix is None:
            raise InputError(f"{self.path} has no picture.")

    def _in_order(self, frames: Iterator[Any]) -> Iterator[tuple[int, float, Any]]:
        latest = -np.inf
        is_avi = self._container.format.name == "avi"
        stamped = _as_decoded(frames) if is_avi else ((one.best_effort_timestamp, one) for one in frames)
        for number, (ticks, frame) in enumerate(stamped):
            time = np.nan if ticks is None else round(float(ticks * frame.time_base) - self._start, 6)
            if time > latest:
                latest = time
                yield number, time, frame
            else:
                self.notes["Left out {count} [frame|frames] with no time, or out of time order."] += 1

    def _stream(self, kind: str, word: str) -> Any:
        cover = av.stream.Disposition.attached_pic
        streams = [s for s in self._container.streams if s.type == kind and not s.disposition & cover]
        if not streams:
            raise InputError(f"{self.path} has no {word}.")
        if streams[0].codec_context is None:
            raise InputError(f"The {word} of {self.path} is in a format that cannot be decoded.")
        text = f"{{count}} [recording has|recordings have] several {word} tracks. The first was read."
        self.notes[text] += len(streams) > 1
        streams[0].codec_context.thread_count = 1  # the workers share out the cores
        return streams[0]

    def _decoded(self, stream: Any) -> Iterator[Any]:
        container, end = self._container, self._start
        ticks = defaultdict(float, {one.index: float(one.time_base or 0) for one in container.streams})
        # The stated length is that of the longest track, so all their packets count.
        for packet in container.demux():
            if packet.pts is not None:
                end = max(end, (packet.pts + (packet.duration or 0)) * ticks[packet.stream_index])
            if packet.stream.index == stream.index:
                for frame in packet.decode():
                    self.notes["{count} decoded [frame is|frames are] damaged."] += frame.is_corrupt
                    yield frame
        stated = (container.duration or 0) / av.time_base
        # Some containers count their length from 0, and others from their start.
        found = end - min(self._start, 0)
        if container.duration_estimation_method != "bitrate" and found < stated - _SHORTFALL:
            raise InputError(f"{self.path} is cut short: it has {found:.2f} of its {stated:.2f} seconds.")


def _as_decoded(frames: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """AVI says only when a frame is decoded. It is shown a fixed delay later, and the last ones after all."""
    delay, ticks, step = None, -1, 1
    for frame in frames:
        if frame.dts is not None and delay is None:
            delay = frame.dts - (ticks + 1)
        later = ticks + step if frame.dts is None else frame.dts - delay
        ticks, step = later, later - ticks
        yield ticks, frame


def _thinned(frames: Iterator[tuple[int, float, Any]], fps: float) -> Iterator[tuple[int, float, Any]]:
    """Take the frame nearest to each tick. It gets the tick's time, as uneven steps would look like gaps."""
    for tick, near in groupby(frames, lambda entry: round(entry[1] * fps)):
        number, _, frame = min(near, key=lambda entry: abs(entry[1] - tick / fps))
        yield number, tick / fps, frame


def _upright(picture: Picture, matrix: NDArray[Any]) -> Picture:
    """Turn and mirror a picture as a player would."""
    (across, b), (c, down) = matrix[:2, :2].tolist()
    if abs(b) > abs(across):
        picture, across, down = picture.T, c, b
    return picture[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
