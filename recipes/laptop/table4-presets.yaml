# aca evaluate: time, transfer and fidelity of the three presets on one manifold, precision and batch.
data: uoft-cs/cifar10
split: test
limit: 64
surrogate: [checkpoints/cifar10-standard]
victims:
  - standard=checkpoints/cifar10-standard
  - vgg=checkpoints/cifar10-vgg
  - densenet=checkpoints/cifar10-densenet
  - googlenet=checkpoints/cifar10-googlenet
attacks:
  - aca-paper=aca-paper(manifold='google/ddpm-cifar10-32', precision='auto')
  - aca
  - aca-fast
batch_size: 32
out: runs/table4-presets
