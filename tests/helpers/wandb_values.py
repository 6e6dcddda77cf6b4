"""Small data to make W&B's own media objects from."""

import wave

import numpy as np
import PIL.Image

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
MASK = np.arange(48).reshape(6, 8) % 3
BOXES = [
    {
        "position": {"minX": 1, "minY": 2, "maxX": 7, "maxY": 5},
        "domain": "pixel",
        "class_id": 1,
        "box_caption": "a red car",
        "scores": {"confidence": 0.5, "iou": 0.25},
    },
    {"position": {"middle": [0.5, 0.5], "width": 0.5, "height": 0.5}, "class_id": 2},
]
FRAMES = np.stack([np.full((16, 16, 3), level, np.uint8) for level in (0, 100, 200)])
TONE = (np.arange(200).reshape(100, 2) * 100 - 9000).astype(np.int16)
POINTS = np.array([[0, 0, 0, 1, 0, 255], [1, 2, 3.5, 2, 128, 0]])
TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 2 4\nf 1 3 4\nf -3 -2 -1\n"


def gif_file():
    first, *rest = map(PIL.Image.fromarray, FRAMES)
    first.save("clip.gif", save_all=True, append_images=rest, duration=100)
    return "clip.gif"


def wav_file():
    with wave.open("tone.wav", "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(TONE.tobytes())
    return "tone.wav"
