# aca evaluate: the style attack's transfer matrix, with a row for each feature network.
data: uoft-cs/cifar10
split: test
limit: 64
surrogate: [standard=checkpoints/cifar10-standard]
victims:
  - standard=checkpoints/cifar10-standard
  - vgg=checkpoints/cifar10-vgg
  - densenet=checkpoints/cifar10-densenet
  - googlenet=checkpoints/cifar10-googlenet
attacks:
  - standard=style-local(features='checkpoints/cifar10-standard', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features', content_cap=1)
  - vgg=style-local(features='checkpoints/cifar10-vgg', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features', content_cap=1)
  - densenet=style-local(features='checkpoints/cifar10-densenet', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features', content_cap=1)
  - googlenet=style-local(features='checkpoints/cifar10-googlenet', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features', content_cap=1)
metrics: []
batch_size: 128
out: runs/style-transfer
