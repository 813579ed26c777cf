# aca finetune: a ResNet-18 by TRADES.
model: cifar/resnet18
data: uoft-cs/cifar10
split: train
objective: trades
attacks: ['pgd(radius=0.031, step_size=0.007)']
learning_rate: 0.1
milestones: [75]
weight_decay: 0.0002
workers: 4
out: runs/full-cifar10-trades
trainer:
  max_epochs: 76
  precision: bf16-mixed
