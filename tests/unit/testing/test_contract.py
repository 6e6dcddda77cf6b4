"""The contract passes sound backends, and notices each fault of the others."""

import collections
import contextlib
import math
import time
from unittest import SkipTest

import numpy as np
import pytest
from readers import array_of, events, manifest, projector
from tensorboard.plugins.hparams import metadata as hparams

import sglog
from sglog.format import with_fallback
from sglog.testing import BackendContract, MemoryLogger


class Nothing(sglog.Backend):
    """For what the logger writes by itself."""

    def write(self, record):
        pass


def _curve(event):
    return [(p, r) for tp, fp, _, _, p, r in array_of(event).T.tolist() if tp + fp]


class TestTensorBoard(BackendContract):
    kinds = ("scalar", "text", "image", "video", "audio")  # it redraws histograms and tables
    kinds += ("pr_curve", "embedding", "mesh")

    def create_backend(self):
        return Nothing()

    def as_stored(self, number):
        return float(np.float32(number))

    def read(self, run, kind, name):
        held = events(run.folder)
        if kind == "embedding":
            listed = projector(run.folder).items()
            steps = {key: key.rpartition(":") for key, _ in listed}
            return [
                (int(steps[key][2]), None, e.vectors) for key, e in listed if steps[key][0] == name
            ]
        series, value_of = {
            "scalar": (held.Scalars, lambda event: event.value),
            "text": (held.Tensors, lambda event: event.tensor_proto.string_val[0][4:-4].decode()),
            "image": (held.Images, lambda event: event.encoded_image_string),
            "video": (held.Images, lambda event: event.encoded_image_string),
            "audio": (held.Audio, lambda event: event.encoded_audio_string),
            "pr_curve": (held.Tensors, _curve),
            "mesh": (
                lambda name: held.Tensors(f"{name}_VERTEX"),
                lambda event: array_of(event)[0].tolist(),
            ),
        }[kind]
        return [(event.step, event.wall_time, value_of(event)) for event in series(name)]

    def read_config(self, run):
        content = events(run.folder).PluginTagToContent("hparams")[hparams.SESSION_START_INFO_TAG]
        values = hparams.parse_session_start_info_plugin_data(content).hparams
        return {key: value.string_value or value.number_value for key, value in values.items()}


class TestMemoryLogger(BackendContract):
    kinds = ("scalar", "text", "image", "video", "audio")

    def create_backend(self):
        return Nothing()

    def _launch(self, folder, **options):
        self.logger = MemoryLogger(checkpoints_dir_path=folder, **options)
        return self.logger

    def read(self, run, kind, name):
        if run.id != manifest(self.logger.local_dir())["id"]:
            self._launch(run.folder, resumed=True).close()
        records = [with_fallback(r, (), run.folder) for r in self.logger.records()]
        records = [record for record in records if record.name == name]
        return [(r.step, r.time, r.path.read_bytes() if r.path else r.value) for r in records]

    def read_config(self, run):
        return self.logger.configs["hyper"]

    def read_status(self, run):
        return self.logger.status


class Service:
    def __init__(self):
        self.series = collections.defaultdict(dict)
        self.configs = collections.defaultdict(dict)
        self.statuses, self.files = {}, {}
        self.is_down = False


SERVICES = {}


class Sound(sglog.Backend):
    """Keeps the contract. Each backend below it has one fault."""

    def __init__(self, address):
        self.address, self.service, self.batch = address, SERVICES[address], []

    def options(self):
        return {"address": self.address}

    def open(self, run):
        self.run = run

    def write(self, record):
        if record.kind in ("scalar", "text"):
            self.batch.append(record)
        elif record.kind == "config":
            self.service.configs[self.run.id].update(record.value)
        elif record.kind == "checkpoint" and self.run.save_checkpoints:
            self.service.files[record.tag] = record.path.read_bytes()

    def flush(self):
        if self.service.is_down:
            raise ConnectionError
        for record in self.batch:
            self.store(self.service.series[self.place(self.run, record.name)], record)
        self.batch = []

    @staticmethod
    def place(run, name):
        return run.id, name

    def store(self, series, record):
        series[record.position] = (record.step, record.time, record.value)

    def close(self, status):
        self.service.statuses[self.run.id] = status

    def download(self, name, target):
        return name in self.service.files and bool(target.write_bytes(self.service.files[name]))


class DropsNaN(Sound):
    def store(self, series, record):
        if record.kind != "scalar" or math.isfinite(record.value):
            super().store(series, record)


class Rounds(Sound):
    def store(self, series, record):
        value = round(record.value, 6) if record.kind == "scalar" else record.value
        series[record.position] = (record.step, record.time, value)


class MergesTags(Sound):
    @staticmethod
    def place(run, name):
        return run.id, name[:250]


class MergesRuns(Sound):
    @staticmethod
    def place(run, name):
        return run.experiment_name, name


class DropsLowSteps(Sound):
    highest = 0

    def store(self, series, record):
        if record.step >= self.highest:
            self.highest = record.step
            super().store(series, record)


class KeepsTheFirstValue(Sound):
    def store(self, series, record):
        series.setdefault(record.step, (record.step, record.time, record.value))


class Duplicates(Sound):
    def store(self, series, record):
        series[len(series)] = (record.step, record.time, record.value)


class StampsOnArrival(Sound):
    def store(self, series, record):
        series[record.position] = (record.step, time.time(), record.value)


class RefusesPictures(Sound):
    def write(self, record):
        if record.kind == "image":
            raise TypeError("no pictures")
        super().write(record)


class SendsOnlyAtClose(Sound):
    def flush(self):
        pass

    def close(self, status):
        super().flush()


class ForgetsABatchThatFailed(Sound):
    def flush(self):
        try:
            super().flush()
        finally:
            self.batch = []


class FreezesTheConfig(Sound):
    def write(self, record):
        if not self.service.configs[self.run.id]:
            super().write(record)


class AlwaysFinishes(Sound):
    def close(self, status):
        super().close("finished")


class LosesItsOptions(Sound):
    def options(self):
        return {"address": "default"}


class SendsEveryCheckpoint(Sound):
    def write(self, record):
        if record.kind == "checkpoint" and record.path.exists():
            self.service.files[record.tag] = record.path.read_bytes()


class KeepsTheHighestResult(Sound):
    native_kinds = frozenset({*Sound.native_kinds, "summary"})

    def write(self, record):
        held = self.service.configs["summary"]
        for key, value in record.value.items() if record.kind == "summary" else ():
            held[key] = max(value, held.get(key, value)) if type(value) is float else value
        super().write(record)


class NotifiesAgain(Sound):
    native_kinds = frozenset({*Sound.native_kinds, "alert"})

    def write(self, record):
        if record.kind == "alert":
            self.service.files.setdefault("alerts", []).append(tuple(record.value.values()))
        super().write(record)


class TestSound(BackendContract):
    kinds = ("scalar", "text")
    backend = Sound

    def setup_method(self):
        self.service = Service()
        SERVICES.update(lab=self.service, default=Service())

    def create_backend(self):
        return self.backend("lab")

    def read(self, run, kind, name):
        return self.service.series[self.backend.place(run, name)].values()

    def read_config(self, run):
        return self.service.configs[run.id]

    def read_status(self, run):
        return self.service.statuses[run.id]

    @contextlib.contextmanager
    def outage(self):
        self.service.is_down = True
        yield
        self.service.is_down = False


@pytest.mark.parametrize(
    ("backend", "test", "complaint"),
    [
        (DropsNaN, "numbers", "expected 9 points"),
        (Rounds, "numbers", "expected 0.333"),
        (MergesTags, "tags", "scalar 'longlong"),
        (MergesRuns, "two_runs", "expected 1 points .* found 2"),
        (DropsLowSteps, "a_low_step", "scalar 'epoch'"),
        (KeepsTheFirstValue, "a_step_that", "after a restart"),
        (Duplicates, "resuming", "expected 2 points .* found 3"),
        (Duplicates, "each_alert", "text 'sglog/alerts': expected 3 points"),
        (StampsOnArrival, "a_finished_run", "the time of the call"),
        (RefusesPictures, "every_kind", "cannot take image"),
        (SendsOnlyAtClose, "what_is_called", "found 0"),
        (ForgetsABatchThatFailed, "an_outage", "expected 3 points"),
        (FreezesTheConfig, "a_config", "expected the config"),
        (AlwaysFinishes, "the_run_ends", "expected the status 'failed'"),
        (LosesItsOptions, "a_finished_run", "found 0"),
        (SendsEveryCheckpoint, "the_last_checkpoint", "save_checkpoints_remote"),
    ],
)
def test_a_broken_backend_fails(backend, test, complaint, tmp_path):
    contract = TestSound()
    contract.backend = backend
    contract.setup_method()
    (name,) = (name for name in dir(contract) if name.startswith(f"test_{test}"))
    with pytest.raises((AssertionError, sglog.LoggerError), match=complaint):
        getattr(contract, name)(tmp_path)


@pytest.mark.parametrize(
    ("backend", "test", "complaint"),
    [
        (NotifiesAgain, BackendContract.test_each_alert_arrives_once, "expected the alerts"),
        (KeepsTheHighestResult, BackendContract.test_the_summary_has_the_latest_values, "0.75"),
    ],
)
def test_a_backend_with_broken_alerts_or_summaries_fails(backend, test, complaint, tmp_path):
    class Contract(TestSound):
        def read_alerts(self, run):
            return self.service.files["alerts"]

        def read_summary(self, run):
            return self.service.configs["summary"]

    contract = Contract()
    contract.backend = backend
    contract.setup_method()
    with pytest.raises(AssertionError, match=complaint):
        test(contract, tmp_path)


def test_a_misspelt_kind_does_not_pass(tmp_path):
    contract = TestSound()
    contract.kinds = ("scalars",)
    contract.setup_method()
    with pytest.raises(AssertionError, match="Did you mean 'scalar'"):
        contract.test_tags_never_merge(tmp_path)


def test_a_missing_method_is_named(tmp_path):
    with pytest.raises(NotImplementedError, match="needs create_backend"):
        BackendContract().test_tags_never_merge(tmp_path)
    with pytest.raises(SkipTest, match="needs outage"):
        BackendContract().test_an_outage_loses_nothing(tmp_path)
