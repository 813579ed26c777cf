# aca finetune: the robust-feature model, after robust-data.
model: cifar/resnet18
data: runs/full-robust-data
objective: standard
held_out: 0
learning_rate: 0.1
milestones: [100, 150]
weight_decay: 0.0002
workers: 4
out: runs/full-cifar10-robust-features
trainer:
  max_epochs: 200
  precision: bf16-mixed
