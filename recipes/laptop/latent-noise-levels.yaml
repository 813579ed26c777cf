# aca evaluate: the short chain on the model of benchmarks/small_latent_model.py, around its derived settings.
data: uoft-cs/cifar10
split: test
limit: 128
surrogate: [checkpoints/cifar10-standard]
victims:
  - standard=checkpoints/cifar10-standard
  - vgg=checkpoints/cifar10-vgg
  - densenet=checkpoints/cifar10-densenet
  - googlenet=checkpoints/cifar10-googlenet
attacks:
  - derived=aca(manifold='runs/small-latent-model')
  - half the noise=aca(manifold='runs/small-latent-model', noise=0.17)
  - twice the noise=aca(manifold='runs/small-latent-model', noise=0.68)
  - half the radius=aca(manifold='runs/small-latent-model', radius=0.35)
  - twice the radius=aca(manifold='runs/small-latent-model', radius=1.4)
metrics: []
batch_size: 32
out: runs/latent-noise-levels
