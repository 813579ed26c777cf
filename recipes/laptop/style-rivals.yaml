# aca evaluate: white-box PGD and FGSM on the models and images of style-untargeted.
data: uoft-cs/cifar10
split: test
limit: 128
surrogate:
  - standard=checkpoints/cifar10-standard
  - pgd=checkpoints/cifar10-pgd
  - iat=checkpoints/cifar10-iat
  - aca=checkpoints/cifar10-aca
  - R=checkpoints/cifar10-robust-features
  - NR=checkpoints/cifar10-non-robust-features
  - vgg=checkpoints/cifar10-vgg
  - densenet=checkpoints/cifar10-densenet
  - googlenet=checkpoints/cifar10-googlenet
attacks: [pgd=pgd(iterations=7), fgsm, "pgd-l2=pgd(norm='l2', radius=0.25, iterations=7)"]
metrics: []
batch_size: 128
out: runs/style-rivals
