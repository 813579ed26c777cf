# aca finetune: writes the weights of checkpoints/cifar10-aca.
model: checkpoints/cifar10-standard
data: uoft-cs/cifar10
split: train
attacks: ['aca-fast(iterations=3, views=1)']
share: 0.4
held_out: 256
learning_rate: 0.05
out: runs/cifar10-aca
seed: 0
trainer:
  max_steps: 1850
  precision: bf16-mixed
