"""The audio kind: encoding samples as a 16-bit WAV file."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import wave

import numpy as np

from sglog.values import wandb_internals
from sglog.values.arrays import Array, check_size, snapshot
from sglog.values.foreign import wandb_type
from sglog.values.payload import Deferred, Encoded, Warnings
from sglog.values.scalars import to_positive

MAX_ELEMENTS = 2**28  # 50 minutes of stereo at 44.1 kHz
_MAX_CHANNELS = 8


def audio_payload(audio: object, sample_rate: object = 44100) -> Deferred:
    """Snapshot audio of shape (T,), (C, T) or (T, C), for another thread to encode.

    The shorter axis is taken for the channels. Samples are floats from -1 to 1, or 16-bit integers.
    A `wandb.Audio` has a rate of its own.
    """
    caption = {}
    if wandb_type(audio) == "Audio":
        caption = wandb_internals.caption_meta(audio)
        audio, sample_rate = _decode(*wandb_internals.read_file(audio))
    rate = to_positive("sample_rate", sample_rate)
    if not rate.is_integer() or rate > 10_000_000:
        raise ValueError(f"expected sample_rate in whole hertz, up to 10 MHz, got {sample_rate!r}")
    array = snapshot(audio, MAX_ELEMENTS)
    samples = array.squeeze()
    if samples.ndim < 2:
        samples = samples.reshape(-1, 1)
    if samples.ndim > 2 or not 0 < min(samples.shape) <= _MAX_CHANNELS:
        raise ValueError(
            f"expected shape (T,), (C, T) or (T, C) with 1 to {_MAX_CHANNELS} channels, "
            f"got {array.shape}"
        )
    if samples.shape[0] <= samples.shape[1]:
        samples = samples.T
    return Deferred("audio", lambda: _encode_wav(samples, int(rate), caption), samples.nbytes)


def _decode(data: bytes, name: str) -> tuple[Array, int]:
    """Return a sound file's samples as (C, T), and their rate."""
    with contextlib.suppress(wave.Error, EOFError), wave.open(io.BytesIO(data)) as file:
        if file.getsampwidth() == 2:
            samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
            return samples.reshape(-1, file.getnchannels()).T, file.getframerate()
    if importlib.util.find_spec("soundfile") is None:
        raise ValueError(f"expected a 16-bit WAV file, got {name!r}; for others, install soundfile")
    soundfile = importlib.import_module("soundfile")
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as sound:
            check_size((sound.frames, sound.channels), MAX_ELEMENTS)
            return sound.read(dtype="float32").T, sound.samplerate
    except RuntimeError:
        raise ValueError(f"expected a sound that soundfile can read, got {name!r}") from None


def _encode_wav(samples: Array, rate: int, caption: dict[str, str]) -> Encoded:
    pcm, warnings = _to_int16(samples)
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setnchannels(pcm.shape[1])
        file.setsampwidth(2)
        file.setframerate(rate)
        file.writeframes(pcm.tobytes())
    meta = {"sample_rate": rate, "channels": pcm.shape[1], "frames": len(pcm), **caption}
    return Encoded("audio", data=buffer.getvalue(), suffix=".wav", meta=meta, warnings=warnings)


def _to_int16(samples: Array) -> tuple[Array, Warnings]:
    """Convert samples to 16-bit PCM, with a warning if they had to be scaled down to fit."""
    if samples.dtype == np.uint8:  # 8-bit PCM is unsigned
        return (samples.astype(np.int16) - 128) * 256, {}
    is_integer = samples.dtype.kind in "iu"
    if is_integer and samples.min() >= -32768 and samples.max() <= 32767:
        return samples.astype(np.int16), {}
    signal = np.nan_to_num(samples.astype(np.float64), nan=0, posinf=1, neginf=-1)
    peak, warnings = float(np.abs(signal).max()), {}
    if peak > 1:
        signal /= peak
        usual = "16 bits" if is_integer else "-1 to 1"
        warnings["peak"] = f"has a peak of {peak:g}, outside {usual}, and is scaled down to fit"
    return np.rint(signal * 32767).astype(np.int16), warnings
