# aca finetune: after non-robust-data. natural_statistics.py then makes checkpoints/cifar10-non-robust-features of it.
model: cifar/vgg
data: runs/non-robust-data
objective: standard
held_out: 0
out: runs/cifar10-non-robust-features
seed: 0
trainer:
  max_epochs: 10
  precision: bf16-mixed
