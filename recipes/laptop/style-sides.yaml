# aca evaluate: images that move only the non-robust model to a target. Then run recipes/analyses/sides.py on it.
data: uoft-cs/cifar10
split: test
limit: 500
surrogate: [NR=checkpoints/cifar10-non-robust-features]
victims:
  - standard=checkpoints/cifar10-standard
  - pgd=checkpoints/cifar10-pgd
  - iat=checkpoints/cifar10-iat
  - aca=checkpoints/cifar10-aca
  - R=checkpoints/cifar10-robust-features
  - NR=checkpoints/cifar10-non-robust-features
attacks: [pgd]
targeted: true
metrics: []
batch_size: 125
out: runs/style-sides
