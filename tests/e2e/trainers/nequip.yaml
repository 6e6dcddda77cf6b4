# A few generated copper structures, and the smallest model that fits them.
run: [train, val, test]

loader: {_target_: torch.utils.data.DataLoader, batch_size: 2}
data:
  _target_: nequip.data.datamodule.NequIPDataModule
  seed: 0
  split_dataset:
    train: 4
    val: 2
    test: 2
    dataset:
      _target_: nequip.data.dataset.EMTTestDataset
      element: Cu
      num_frames: 8
      supercell: [2, 2, 2]
      transforms:
        - _target_: nequip.data.transforms.ChemicalSpeciesToAtomTypeMapper
          model_type_names: [Cu]
          chemical_species_to_atom_type_map: {Cu: Cu}
        - {_target_: nequip.data.transforms.NeighborListTransform, r_max: 3.0}
  train_dataloader: ${loader}
  val_dataloader: ${loader}
  test_dataloader: ${loader}

trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  max_epochs: 2
  log_every_n_steps: 1
  logger:
    _target_: sglog.integrations.lightning.LightningLogger
    logger:
      _target_: sglog.create_logger
      spec: wandb
  callbacks:
    - _target_: sglog.integrations.lightning.Watch
      log_freq: 2
    - _target_: lightning.pytorch.callbacks.ModelCheckpoint
      dirpath: ${hydra:runtime.output_dir}
      filename: best
      monitor: val0_epoch/weighted_sum

training_module:
  _target_: nequip.train.NequIPLightningModule
  optimizer: {_target_: torch.optim.Adam, lr: 0.01}
  loss:
    _target_: nequip.train.EnergyForceLoss
    coeffs: {total_energy: 1.0, forces: 1.0}
  val_metrics:
    _target_: nequip.train.EnergyForceMetrics
    coeffs: {forces_mae: 1.0}
  test_metrics: ${training_module.val_metrics}
  model:
    _target_: nequip.model.NequIPGNNModel
    seed: 0
    model_dtype: float32
    type_names: [Cu]
    r_max: 3.0
    l_max: 1
    num_layers: 2
    num_features: 4
    avg_num_neighbors: 12
