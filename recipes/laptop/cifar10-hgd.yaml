# aca train-hgd: writes the weights of checkpoints/cifar10-hgd.
model: checkpoints/cifar10-standard
data: uoft-cs/cifar10
split: train
limit: 10000
attacks: [fgsm, mifgsm(iterations=2)]
width: 16
out: runs/cifar10-hgd
trainer:
  max_epochs: 1
  precision: bf16-mixed
