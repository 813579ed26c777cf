# aca evaluate: the style attack on all models, by choice of source and content cap. It never queries the surrogate.
data: uoft-cs/cifar10
split: test
limit: 128
surrogate: [standard=checkpoints/cifar10-standard]
victims:
  - standard=checkpoints/cifar10-standard
  - pgd=checkpoints/cifar10-pgd
  - iat=checkpoints/cifar10-iat
  - aca=checkpoints/cifar10-aca
  - R=checkpoints/cifar10-robust-features
  - NR=checkpoints/cifar10-non-robust-features
  - vgg=checkpoints/cifar10-vgg
  - densenet=checkpoints/cifar10-densenet
  - googlenet=checkpoints/cifar10-googlenet
attacks:
  - random=style-local(features='checkpoints/cifar10-vgg', selection='random')
  - class=style-local(features='checkpoints/cifar10-vgg')
  - ranked=style-local(features='checkpoints/cifar10-vgg', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features')
  - ranked, cap 0.75=style-local(features='checkpoints/cifar10-vgg', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features', content_cap=0.75)
  - ranked, cap 1=style-local(features='checkpoints/cifar10-vgg', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features', content_cap=1)
metrics: []
batch_size: 128
out: runs/style-untargeted
