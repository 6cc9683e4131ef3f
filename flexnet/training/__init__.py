"""Training any task: its LightningModule, optimisers, callbacks, devices and ranks."""
