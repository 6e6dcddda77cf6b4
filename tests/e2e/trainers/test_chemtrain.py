import functools
import pickle
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pytest
from adapter_pickles import pickled_names
from chemtrain import trainers
from chemtrain.ensemble import sampling
from chemtrain.quantity import observables
from chemtrain.trainers.extensions import wandb_log_data_parallel, wandb_log_difftre
from jax_md import partition, simulate, space
from readers import events, pixels, points, records, wandb_axis, wandb_media
from released import load_pickle
from samples import execute, sample

import sglog
from sglog.integrations.chemtrain import log_data_parallel, log_difftre

BOX = 4.0
POSITIONS = jnp.array([[1.0, 1.0, 1.0], [2.0, 1.0, 1.0]])
PARAMS = {"stiffness": jnp.array(20.0), "length": jnp.array(0.8)}
TIME_STEP = 0.01
displacement, shift = space.periodic(BOX)
neighbor_fn = partition.neighbor_list(displacement, BOX, r_cutoff=9.0, disable_cell_list=True)


def bond_length(positions):
    return space.distance(displacement(positions[0], positions[1]))


def spring(params):
    def energy(positions, **ignored):
        return params["stiffness"] / 2 * (bond_length(positions) - params["length"]) ** 2

    return energy


def structures(count):
    positions = POSITIONS + 0.1 * jax.random.normal(jax.random.PRNGKey(count), (count, 2, 3))
    truth = spring({"stiffness": 25.0, "length": 1.0})
    energies, gradients = jax.vmap(jax.value_and_grad(truth))(positions)
    return {"R": np.asarray(positions), "U": np.asarray(energies), "F": -np.asarray(gradients)}


def force_matching(validation=True):
    neighbors = neighbor_fn.allocate(POSITIONS)
    trainer = trainers.ForceMatching(
        PARAMS, optax.adam(0.02), spring, neighbors, batch_per_device=4, batch_cache=1
    )
    trainer.set_dataset(structures(12), stage="training")
    if validation:
        trainer.set_dataset(structures(4), stage="validation")
    return trainer


def simulation():
    """What `Difftre` takes for a state point and `DifftreParallel` for all of them."""
    return {
        "energy_fn_template": spring,
        "simulator_template": functools.partial(
            simulate.nvt_langevin, shift_fn=shift, dt=TIME_STEP, kT=1.0, gamma=1.0
        ),
        "neighbor_fn": neighbor_fn,
        "timings": sampling.process_printouts(TIME_STEP, 1.5, 0.25, 0.125),
        "quantities": {"bond": lambda state, **ignored: bond_length(state.position)},
        "observables": {"bond": observables.init_traj_mean_fn("bond")},
    }


def add_state_point(trainer, target):
    settings = simulation()
    start, _ = settings["simulator_template"](spring(PARAMS))
    neighbors = neighbor_fn.allocate(POSITIONS)
    state = start(jax.random.PRNGKey(0), POSITIONS, neighbor=neighbors)
    trainer.add_statepoint(
        **settings,
        state_kwargs={"kT": 1.0},
        reference_state=sampling.SimulatorState(sim_state=state, nbrs=neighbors),
        targets={"bond": {"target": target}},
    )


def empty_difftre(**options):
    return trainers.Difftre(PARAMS, optax.adam(0.02), reweight_ratio=0.5, **options)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Compiling a state point takes seconds, so the tests share two."""
    trainer = empty_difftre(checkpoint_path=tmp_path_factory.mktemp("checkpoints"))
    add_state_point(trainer, target=1.0)
    add_state_point(trainer, target=1.2)
    return trainer


def copy_state_points(source, trainer):
    for name in ("grad_fns", "trajectory_states", "statepoints", "state_dicts", "targets"):
        getattr(trainer, name).update(getattr(source, name))
    trainer.predictions.update({key: {} for key in source.predictions})
    trainer.n_statepoints = source.n_statepoints
    return trainer


@pytest.fixture
def difftre(compiled):
    return copy_state_points(compiled, empty_difftre())


class Plot:
    """Draws a figure whose width tells which call made it."""

    def __init__(self):
        self.given = []

    def __call__(self, prediction):
        self.given.append(float(prediction))
        return plt.figure(figsize=(len(self.given), 1), dpi=20)


def by_epoch(values):
    return [(epoch, float(value)) for epoch, value in enumerate(values)]


def printed(pattern, log="force_matching.log"):
    return [float(number) for number in re.findall(pattern, Path(log).read_text())]


def tags(kind):
    return {record["tag"] for record in records(kind=kind)}


def test_force_matching_logs_what_it_prints(wandb_logger, curve):
    trainer = force_matching()
    log_data_parallel(wandb_logger, trainer)
    trainer.train(3, checkpoint_freq=1)
    wandb_logger.close()

    assert len(trainer.train_batch_losses) == 9
    assert curve("training", "epoch") == by_epoch(trainer.train_losses)
    assert curve("validation", "epoch") == by_epoch(trainer.val_losses)
    assert curve("duration", "epoch") == by_epoch(trainer.update_times)
    patterns = {"gradient_norm": r"Gradient norm: (\S+)"}
    for target in "UF":
        patterns[f"targets/{target}/training"] = rf"{target} \| train loss: (\S+)"
        patterns[f"targets/{target}/validation"] = rf"{target} \| .* val loss: (\S+)"
    for tag, pattern in patterns.items():
        epochs, values = zip(*curve(tag, "epoch"), strict=True)
        assert epochs == (0, 1, 2)
        assert values == pytest.approx(printed(pattern), rel=1e-6)
    assert tags("scalar") == {"training", "validation", "duration", *patterns}


def test_validation_losses_are_left_out_until_they_exist(wandb_logger, curve):
    trainer = force_matching(validation=False)
    trainer.val_target_losses.update(U=[], F=[])  # or chemtrain's own report raises a KeyError
    log_data_parallel(wandb_logger, trainer)
    trainer.train(2)
    trainer.set_dataset(structures(4), stage="validation")
    trainer.train(1)
    wandb_logger.close()

    assert curve("training", "epoch") == by_epoch(trainer.train_losses)
    assert curve("validation", "epoch") == [(2, float(trainer.val_losses[0]))]
    assert curve("targets/F/validation", "epoch") == [(2, float(trainer.val_target_losses["F"][0]))]
    assert tags("text") == set()


def test_a_pickled_trainer_logs_to_the_same_run(logger, compiled):
    trainer = empty_difftre(full_checkpoint=True)  # chemtrain cannot pickle its state points
    log_difftre(logger, trainer, {0: {"bond": lambda prediction: plt.figure(figsize=(1, 1))}})
    trainer.save_trainer("trainer.pkl")
    # chemtrain wraps the trainer in an array as it saves it.
    restored = pickle.loads(Path("trainer.pkl").read_bytes()).item()
    copy_state_points(compiled, restored).train(3)
    logger.close()

    assert len(restored.epoch_losses) == 3
    assert points("Epoch loss") == by_epoch(restored.epoch_losses)
    assert [image["step"] for image in records(tag="Predictions/0/bond")] == [0, 1, 2]


def test_difftre_logs_its_statistics_and_figures(wandb_logger, wandb_server, curve, difftre):
    plots = {0: {"bond": Plot()}, 1: {"bond": Plot(), "free_energy": Plot()}}
    log_difftre(wandb_logger, difftre, plots)
    difftre.train(2, checkpoint_freq=1)
    difftre.train(1)
    wandb_logger.close()

    assert len(difftre.epoch_losses) == 3
    assert curve("Epoch loss", "epoch") == by_epoch(difftre.epoch_losses)
    assert curve("Gradient norm", "epoch") == by_epoch(difftre.gradient_norm_history[1::2])
    assert curve("Elapsed time", "epoch") == by_epoch(difftre.update_times)
    (run,) = wandb_server.runs
    for state_point, name in [(0, "bond"), (1, "bond"), (1, "free_energy")]:
        tag, predicted = f"Predictions/{state_point}/{name}", difftre.predictions[state_point]
        assert plots[state_point][name].given == [predicted[epoch][name] for epoch in range(3)]
        shown = [(image.step, image.width) for image in events().Images(tag)]
        assert shown == [(0, 20), (1, 40), (2, 60)]
        assert [pixels(png).shape[1] for png in wandb_media(run, tag)] == [20, 40, 60]
        assert wandb_axis(run, tag) == "epoch"
    assert plt.get_fignums() == []


def test_difftre_parallel_plots_the_state_points_that_an_epoch_visits(logger, compiled):
    states = [compiled.trajectory_states[key] for key in (0, 1, 0)]
    trainer = trainers.DifftreParallel(
        jax.random.PRNGKey(0),
        PARAMS,
        optax.adam(0.001),
        **simulation(),
        state_kwargs={"kT": jnp.ones(3)},
        targets={"bond": {"target": jnp.array([1.0, 1.1, 1.2])}},
        initial_trajstates=jax.tree_util.tree_map(lambda *parts: jnp.stack(parts), *states),
        reweight_ratio=0.1,
        allowed_reduction=None,
        sim_batch_size=2,
    )
    log_difftre(logger, trainer, {key: {"bond": Plot()} for key in range(3)})
    trainer.train(2)
    logger.close()

    assert points("Epoch loss") == by_epoch(trainer.epoch_losses)
    assert points("Gradient norm") == by_epoch(trainer.gradient_norm_history)
    assert len(records(kind="image")) == 4
    for key, predicted in trainer.predictions.items():
        assert [image["step"] for image in records(tag=f"Predictions/{key}/bond")] == [*predicted]


def test_plots_that_fail_warn_once_and_training_goes_on(logger, difftre, warnings):
    def fails_at_first(prediction):
        figure = plt.figure(figsize=(1, 1))
        if difftre._epoch < 2:
            raise RuntimeError("no ink")  # the kind that chemtrain takes for a diverged run
        return figure

    own_figure = plt.figure()
    failing = {"bond": fails_at_first, "entropy": lambda prediction: None, "bonds": Plot()}
    log_difftre(logger, difftre, {0: failing, 1: {"bond": Plot()}})
    difftre.train(3)
    logger.close()
    still_open = plt.get_fignums()
    plt.close(own_figure)

    assert len(points("Epoch loss")) == len(records(tag="Predictions/1/bond")) == 3
    assert [image["step"] for image in records(tag="Predictions/0/bond")] == [2]
    raised, returned_none, misspelled = warnings()
    assert "plot_fns[0]['bond']" in raised and "RuntimeError: no ink" in raised
    assert "plot_fns[0]['entropy']" in returned_none and "got None" in returned_none
    assert "Unknown prediction 'bonds'. Did you mean 'bond'?" in misspelled
    assert still_open == [own_figure.number]


def test_another_rank_draws_and_writes_nothing(difftre, monkeypatch):
    monkeypatch.setenv("SGLOG_RANK", "1")
    plot = Plot()
    with sglog.TensorBoardLogger() as logger:
        log_difftre(logger, difftre, {0: {"bond": plot}})
        difftre.train(1)
    assert len(difftre.epoch_losses) == 1
    assert plot.given == []
    assert not Path("runs").exists()


def test_every_epoch_starts_an_upload(difftre):
    class Counting(sglog.TensorBoardLogger):
        uploads = 0

        def upload(self):
            self.uploads += 1
            super().upload()

    matching = force_matching()
    with Counting() as logger:
        log_difftre(logger, difftre)
        log_data_parallel(logger, matching)
        difftre.train(2)
        assert logger.uploads == 2
        matching.train(3)
        assert logger.uploads == 5


def test_the_wrong_trainer_or_logger_is_refused(logger):
    matching, difftre = force_matching(), empty_difftre()
    with pytest.raises(TypeError, match=r"expected a Difftre .* got ForceMatching"):
        log_difftre(logger, matching)
    with pytest.raises(TypeError, match=r"expected a Difftre .* got RelativeEntropy"):
        log_difftre(logger, trainers.RelativeEntropy(PARAMS, optax.adam(0.1)))
    with pytest.raises(TypeError, match=r"expected a DataParallelTrainer.* got Difftre"):
        log_data_parallel(logger, difftre)
    with pytest.raises(TypeError, match="expected a logger"):
        log_difftre("wandb", difftre)
    with pytest.raises(TypeError, match="expected a logger"):
        log_data_parallel(matching, logger)


@pytest.mark.parametrize(
    ("plot_fns", "error", "message"),
    [
        (Plot(), TypeError, "plot_fns to be {state_point: {prediction: function}}, got Plot"),
        ({"bond": Plot()}, TypeError, "plot_fns['bond'] to be {prediction: function}"),
        ({0: {"bond": "line"}}, TypeError, "plot_fns[0]['bond'] to be a function, got str"),
        ({"0": {"bond": Plot()}}, ValueError, "state point '0', but the trainer has only [0, 1]"),
        ({0: {"bonds": Plot()}}, ValueError, "Unknown prediction 'bonds'. Did you mean 'bond'?"),
    ],
)
def test_bad_plot_fns_are_refused_and_nothing_is_attached(
    logger, difftre, plot_fns, error, message
):
    difftre.train(1)
    with pytest.raises(error, match=re.escape(message)):
        log_difftre(logger, difftre, plot_fns)
    difftre.train(1)
    logger.close()
    assert tags("scalar") == set()


def test_state_points_can_be_added_after_attaching(logger, compiled):
    complete, lacking = empty_difftre(), empty_difftre()
    log_difftre(logger, complete, {1: {"bond": Plot()}})
    log_difftre(logger, lacking, {2: {"bond": Plot()}})
    copy_state_points(compiled, complete).train(1)
    with pytest.raises(ValueError, match="names the state point 2"):
        copy_state_points(compiled, lacking).train(1)
    logger.close()
    assert lacking.batch_losses == []
    assert tags("image") == {"Predictions/1/bond"}


def test_chemtrains_own_difftre_task_takes_a_logger_for_its_run(logger, difftre, warnings):
    wandb_log_difftre(logger, difftre, {0: {"bond": Plot()}})
    difftre.train(3)
    logger.close()
    plt.close("all")

    assert len(difftre.epoch_losses) == 3 and warnings() == []
    assert points("Epoch loss") == by_epoch(difftre.epoch_losses)
    assert points("Gradient norm") == by_epoch(difftre.gradient_norm_history[1::2])
    assert points("Elapsed time") == by_epoch(difftre.update_times)
    shown = [(image.step, image.width) for image in events().Images("Predictions/0/bond")]
    assert shown == [(0, 20), (1, 40), (2, 60)]


def test_chemtrains_own_data_parallel_task_takes_a_logger_for_its_run(logger, warnings):
    trainer = force_matching()
    wandb_log_data_parallel(logger, trainer)
    trainer.train(3)
    logger.close()

    assert len(trainer.val_losses) == 3 and warnings() == []
    assert points("training") == by_epoch(trainer.train_batch_losses[2::3])
    assert points("targets/F/validation") == by_epoch(trainer.val_target_losses["F"])
    shown = [event.value for event in events().Scalars("validation")]
    assert shown == pytest.approx(list(map(float, trainer.val_losses)))


def test_jax_values_are_logged_as_numpys_are(logger):
    logger.log({"one": [jnp.bfloat16(2)], "many": jnp.ones(3, jnp.bfloat16)})
    logger.add_scalars({"iou": jnp.array([0.5, 1])})
    logger.flush()
    assert (tags("scalar"), tags("histogram")) == ({"one", "iou/0", "iou/1"}, {"many"})


def test_the_manuals_sample(logger, difftre):
    given = {"difftre": difftre, "force_matching": force_matching(), "plot_rdf": Plot()}
    execute(
        sample("integrations.md", "log_difftre").replace('"rdf"', '"bond"'), logger=logger, **given
    )
    difftre.train(1)
    given["force_matching"].train(1)
    logger.flush()
    assert {"Epoch loss", "training"} <= tags("scalar") and tags("image") == {"Predictions/0/bond"}


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_goes_on_logging(pickled_run, role):
    task, *_ = load_pickle(f"chemtrain_{role}")
    trainer = force_matching()
    trainer.add_task("post_epoch", task)
    with task.logger:
        trainer.train(2)
    assert points("training") == list(enumerate(map(float, trainer.train_losses)))


def test_a_new_pickle_names_only_public_classes(logger):
    difftre, matching = empty_difftre(), force_matching()
    log_difftre(logger, difftre, {0: {"bond": plt.figure}})
    log_data_parallel(logger, matching)
    lists = [*difftre._tasks.values(), *matching._tasks.values()]
    tasks = [task for tasks in lists for task in tasks if type(task).__module__.startswith("sglog")]
    expected = ({"DataParallelTask", "DifftreTask", "StatePointCheck"}, set())
    assert pickled_names(tasks) == pickled_names(load_pickle("chemtrain_main")) == expected
