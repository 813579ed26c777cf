# aca evaluate: the style paper's attack on VGG19, against the ResNet-18s of recipes/full/. Add --targeted for its success by class.
data: uoft-cs/cifar10
split: test
surrogate: [standard=runs/full-cifar10-standard]
victims:
  - standard=runs/full-cifar10-standard
  - pgd=runs/full-cifar10-pgd
  - iat=runs/full-cifar10-iat
  - R=runs/full-cifar10-robust-features
  - NR=runs/full-cifar10-non-robust-features
attacks:
  - random=style(selection='random')
  - class=style
  - ranked=style(robust='runs/full-cifar10-robust-features', non_robust='runs/full-cifar10-non-robust-features')
  - ranked, cap 1=style(robust='runs/full-cifar10-robust-features', non_robust='runs/full-cifar10-non-robust-features', content_cap=1)
batch_size: 500
out: runs/paper-style-attack
