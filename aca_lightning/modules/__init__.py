"""LightningModules: transfer evaluation, defence benchmark and training."""
