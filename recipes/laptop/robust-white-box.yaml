# aca evaluate: the four ResNets under attacks made on each of them.
data: uoft-cs/cifar10
split: test
limit: 100
surrogate:
  - standard=checkpoints/cifar10-standard
  - pgd=checkpoints/cifar10-pgd
  - iat=checkpoints/cifar10-iat
  - aca=checkpoints/cifar10-aca
attacks: [aca, aca-fast, no views=aca-fast(views=1), pgd=pgd(iterations=20)]
metrics: []
batch_size: 50
out: runs/robust-white-box
