"""Tracing a model for its graph."""

import torch
from readers import last_value


def test_tracing_leaves_the_model_and_the_random_state_alone(logger):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Dropout().eval())
    data, state = torch.rand(4, 2), torch.get_rng_state()
    logger.add_model_graph("model", model, data)
    assert [module.training for module in model.modules()] == [True, True, False]
    assert model[0].num_batches_tracked == 0
    assert torch.equal(torch.get_rng_state(), state)


def test_a_model_that_cannot_be_traced_is_logged_as_text(logger, warnings):
    logger.add_model_graph("model", torch.nn.Linear(2, 2), torch.ones(5))
    assert last_value(logger).startswith("Linear(")
    assert "could not be traced" in warnings()[0]
