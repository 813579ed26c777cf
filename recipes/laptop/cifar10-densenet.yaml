# aca finetune: writes the weights of checkpoints/cifar10-densenet.
model: cifar/densenet
data: uoft-cs/cifar10
split: train
objective: standard
held_out: 0
out: runs/cifar10-densenet
seed: 0
trainer:
  max_epochs: 10
  precision: bf16-mixed
