"""An evaluation loop keeps its losses, and through their graphs every activation. Prints those."""
import torch

BATCH, WIDTH, STEPS = 1024, 1024, 60
first, last = torch.nn.Linear(8, WIDTH), torch.nn.Linear(WIDTH, 1)
decoy, losses = torch.ones(8_000_000), []

for _ in range(STEPS):
    hidden = first(torch.randn(BATCH, 8))
    hidden = torch.tanh(hidden)  # planted
    losses.append(last(hidden).square().mean())
print(STEPS * hidden.nbytes)
