# aca finetune: writes the weights of checkpoints/cifar10-standard.
model: cifar/resnet
data: uoft-cs/cifar10
split: train
objective: standard
held_out: 0
out: runs/cifar10-standard
seed: 0
trainer:
  max_epochs: 16
  precision: bf16-mixed
