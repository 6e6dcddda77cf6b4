"""The default orders of a picture's axes, and noticing input that has another one."""

from __future__ import annotations

from sglog.values.payload import Warnings

_CHANNELS = (1, 3, 4)


class _Default(str):
    """A `data_format` that the caller left out. One that is spelled out is never doubted."""


CHW, NCHW, TCHW = _Default("CHW"), _Default("NCHW"), _Default("TCHW")


def suggest_layout(shape: tuple[int, ...], layout: str) -> str:
    """Return the end of an error's message, with a `data_format` that fits the shape, if any."""
    leading = "".join(axis for axis in layout if axis not in "CHW")
    for axes, channels in (("HWC", shape[-1:]), ("CHW", shape[-3:-2])):
        if leading + axes != layout and channels and channels[0] in _CHANNELS:
            place = "last" if axes == "HWC" else "before the height"
            return f'; if the channels come {place}, pass data_format="{leading}{axes}"'
    return ""


def doubts_about_layout(shape: tuple[int, ...], data_format: object) -> Warnings:
    """Warn if the default order makes a sliver of an array that has the shape of channels last."""
    if not isinstance(data_format, _Default) or len(shape) < 3:
        return {}
    channels, height, width = shape[-3:]
    if width not in _CHANNELS or height == width or (height <= 4 and height != channels):
        return {}
    if len(shape) < len(data_format):  # a batch without channels, unless it is one picture
        advice = 'For one picture with its channels last, use add_image with data_format="HWC"'
    else:
        advice = f'If its channels come last, pass data_format="{data_format[:-3]}HWC"'
    return {
        "layout": f"has the shape {shape}, which is {width} pixels wide when read as "
        f'{data_format}. {advice}, and else data_format="{data_format}"'
    }
