"""Where records are shown: TensorBoard's event file, and the backends that mirror a run."""
