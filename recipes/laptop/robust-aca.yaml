# aca evaluate: cifar10-aca under the full diffusion model, which it never trained on.
data: uoft-cs/cifar10
split: test
limit: 500
surrogate: [aca=checkpoints/cifar10-aca]
attacks: [aca]
metrics: []
batch_size: 25
out: runs/robust-aca
