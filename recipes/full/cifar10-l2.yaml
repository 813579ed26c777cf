# aca finetune: the L2-robust ResNet-18 whose features define the robust data set.
model: cifar/resnet18
data: uoft-cs/cifar10
split: train
attacks: ["pgd(norm='l2', radius=0.5, iterations=7)"]
learning_rate: 0.1
milestones: [100, 150]
weight_decay: 0.0002
workers: 4
out: runs/full-cifar10-l2
trainer:
  max_epochs: 200
  precision: bf16-mixed
