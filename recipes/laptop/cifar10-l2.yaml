# aca finetune: the L2-robust model whose features define the robust data set.
model: checkpoints/cifar10-vgg
data: uoft-cs/cifar10
split: train
attacks: ["pgd(norm='l2', radius=0.5, iterations=2)"]
held_out: 256
learning_rate: 0.05
out: runs/cifar10-l2
seed: 0
trainer:
  max_steps: 780
  precision: bf16-mixed
