logger: tensorboard        # change this one line to swap: wandb
project_name: sglog-examples
experiment_name: digits
storage_location: local    # or s3://bucket/prefix, or a folder
resumed: false
monitor_system: true
capture_console: true
keep_last: 2
keep_best: 1
best_metric: valid/accuracy
best_mode: max
wandb:                     # ignored while wandb is not in use
  tags: [example, cnn]
