"""The logger for Trackio."""

from __future__ import annotations

import os

from typing_extensions import Unpack

from sglog.backends.trackio import TrackioBackend
from sglog.loggers.registry import register_logger
from sglog.loggers.service import ServiceLogger
from sglog.loggers.signatures import check_parameters
from sglog.session import DEFAULT_EXPERIMENT, DEFAULT_PROJECT, LoggerOptions


@register_logger("trackio")
class TrackioLogger(ServiceLogger):
    """Does all that `TensorBoardLogger` does, and mirrors the run to Trackio."""

    _backend_class = TrackioBackend

    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: object = None,
        *,
        server_url: str | None = None,
        space_id: str | None = None,
        group: str | None = None,
        **kwargs: Unpack[LoggerOptions],
    ) -> None:
        """Open the run and its Trackio run, on the main rank.

        Without `server_url` and `space_id`, the run goes to TRACKIO_SPACE_ID, else to
        TRACKIO_SERVER_URL, else to Trackio's folder on this machine, which `trackio show` shows.

        Args:
            project_name: Trackio's project. It is created if need be.
            experiment_name: The name of the run, of its folder and of Trackio's run.
            storage_location: "local", or where to keep a copy: "s3://bucket/prefix" or a folder.
            resumed: Continue the earlier run of this name, in the folder and in Trackio.
            training_params: A config to log under the tag "training_params".
            server_url: A self-hosted Trackio server. Its token is the URL's `write_token`, or else
                TRACKIO_WRITE_TOKEN.
            space_id: An existing Hugging Face Space that runs Trackio, such as "lab/runs". Its
                token is that of `hf auth login`, or HF_TOKEN.
            group: A name under which the dashboard groups runs.
            **kwargs: The options of `BaseLogger`.

        Raises:
            TypeError, ValueError: An option is unknown, or its value is bad.
            LoggerError: The folder is in use, or storage or Trackio rejects the credentials.
        """
        check_parameters(TrackioLogger, kwargs)
        self._new_backend = TrackioBackend(server_url=server_url, space_id=space_id, group=group)
        super().__init__(
            project_name, experiment_name, storage_location, resumed, training_params, **kwargs
        )
