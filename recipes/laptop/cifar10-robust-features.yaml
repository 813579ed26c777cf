# aca finetune: writes the weights of checkpoints/cifar10-robust-features, after robust-data.
model: cifar/vgg
data: runs/robust-data
objective: standard
held_out: 0
out: runs/cifar10-robust-features
seed: 0
trainer:
  max_epochs: 10
  precision: bf16-mixed
