# aca train-colouriser: writes the weights of the colouriser inside the package, for cadv-local.
data: uoft-cs/cifar10
split: train
out: runs/cifar10-colouriser
width: 8
seed: 0
trainer:
  max_epochs: 3
  precision: bf16-mixed
