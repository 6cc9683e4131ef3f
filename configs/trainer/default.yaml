# Arguments of Lightning's Trainer. Add others with a plus, as in +trainer.profiler=simple.
accelerator: auto
devices: 1
strategy: auto
precision: 32 # or tf32, bf16-mixed, 16-mixed
max_epochs: 10
max_steps: -1
accumulate_grad_batches: 1
check_val_every_n_epoch: 1
log_every_n_steps: 10
deterministic: false # on a CPU, runs repeat without it
