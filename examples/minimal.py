import torch

import sglog

with sglog.create_logger("tensorboard", experiment_name="minimal") as logger:
    logger.add_config("hyper_params", {"lr": 0.1})
    for step in range(100):
        logger.add_scalar("loss", 1 / (step + 1), step)
    logger.add_image("noise", torch.rand(3, 64, 64))
    logger.add_checkpoint("ckpt_latest", torch.nn.Linear(4, 2).state_dict())
