# aca finetune: a ResNet-18 against ACA.
model: cifar/resnet18
data: uoft-cs/cifar10
split: train
attacks: ['aca-fast(iterations=3, views=1)']
warmup_steps: 2000
validation_attack: [aca-fast]
average_decay: 0.995
learning_rate: 0.1
milestones: [100, 150]
weight_decay: 0.0002
workers: 4
out: runs/full-cifar10-aca
trainer:
  max_epochs: 200
  precision: bf16-mixed
