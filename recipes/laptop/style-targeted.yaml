# aca evaluate: the style attack toward random classes. Then run recipes/analyses/targets.py on it.
data: uoft-cs/cifar10
split: test
limit: 256
surrogate: [standard=checkpoints/cifar10-standard]
attacks:
  - ranked=style-local(features='checkpoints/cifar10-vgg', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features')
  - ranked, cap 1=style-local(features='checkpoints/cifar10-vgg', robust='checkpoints/cifar10-robust-features', non_robust='checkpoints/cifar10-non-robust-features', content_cap=1)
targeted: true
metrics: []
batch_size: 128
out: runs/style-targeted
