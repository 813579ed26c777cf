# aca finetune: a ResNet-18 against PGD-7 at 8/255.
model: cifar/resnet18
data: uoft-cs/cifar10
split: train
attacks: [pgd(iterations=7)]
learning_rate: 0.1
milestones: [100, 150]
weight_decay: 0.0002
workers: 4
out: runs/full-cifar10-pgd
trainer:
  max_epochs: 200
  precision: bf16-mixed
