"""Turning user input into payloads: checked snapshots that the writer thread can store.

`payload` defines the payloads, and `encoders` has a module that builds them for each kind of value.
`scalars`, `steps` and `tags` check the rest of a logging call. All of that runs on the calling
thread.

This package's own names need neither numpy nor torch, so logging plain numbers loads neither.
"""

from sglog.values.archive import unpack_archive
from sglog.values.config_fields import fields_of
from sglog.values.config_file import read_config_file
from sglog.values.dispatch import any_payload, mark_placeholder, method_for
from sglog.values.foreign import is_figure, is_instance, is_omegaconf, is_tensor, wandb_type
from sglog.values.glb import decode as decode_glb
from sglog.values.json_converter import JsonConverter
from sglog.values.layouts import CHW, NCHW, TCHW
from sglog.values.leaves import ShortList, to_leaves
from sglog.values.payload import (
    Call,
    CallSource,
    Deferred,
    Encoded,
    Payload,
    PendingScalar,
    ScalarCall,
    ScalarsCall,
    is_media,
)
from sglog.values.pictures import Boxes, Image, box_classes, box_details
from sglog.values.scalars import to_float, to_scalar
from sglog.values.steps import (
    DEFAULT_AXIS,
    STEP_LIMIT,
    SYSTEM_AXIS,
    EpochNumber,
    GlobalBatchStepNumber,
    GlobalStep,
    Step,
    is_time_unit,
    to_step,
)
from sglog.values.tags import flatten, known_tags, to_tag

__all__ = [
    "CHW",
    "DEFAULT_AXIS",
    "NCHW",
    "STEP_LIMIT",
    "SYSTEM_AXIS",
    "TCHW",
    "Boxes",
    "Call",
    "CallSource",
    "Deferred",
    "Encoded",
    "EpochNumber",
    "GlobalBatchStepNumber",
    "GlobalStep",
    "Image",
    "JsonConverter",
    "Payload",
    "PendingScalar",
    "ScalarCall",
    "ScalarsCall",
    "ShortList",
    "Step",
    "any_payload",
    "box_classes",
    "box_details",
    "decode_glb",
    "fields_of",
    "flatten",
    "is_figure",
    "is_instance",
    "is_media",
    "is_omegaconf",
    "is_tensor",
    "is_time_unit",
    "known_tags",
    "mark_placeholder",
    "method_for",
    "read_config_file",
    "to_float",
    "to_leaves",
    "to_scalar",
    "to_step",
    "to_tag",
    "unpack_archive",
    "wandb_type",
]
