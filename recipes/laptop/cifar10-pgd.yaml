# aca finetune: writes the weights of checkpoints/cifar10-pgd.
model: checkpoints/cifar10-standard
data: uoft-cs/cifar10
split: train
attacks: [pgd(iterations=7)]
held_out: 256
learning_rate: 0.05
out: runs/cifar10-pgd
seed: 0
trainer:
  max_steps: 830
  precision: bf16-mixed
