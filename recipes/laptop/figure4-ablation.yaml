# aca evaluate: the paper's loop without and with momentum (MO) and differentiable boundary processing (DBP).
data: uoft-cs/cifar10
split: test
limit: 48
surrogate: [checkpoints/cifar10-standard]
victims:
  - standard=checkpoints/cifar10-standard
  - vgg=checkpoints/cifar10-vgg
  - densenet=checkpoints/cifar10-densenet
  - googlenet=checkpoints/cifar10-googlenet
attacks:
  - origin=aca-paper(manifold='google/ddpm-cifar10-32', precision='auto', cache='runs/inversions', momentum=0, boundary=False)
  - MO=aca-paper(manifold='google/ddpm-cifar10-32', precision='auto', cache='runs/inversions', boundary=False)
  - MO+DBP=aca-paper(manifold='google/ddpm-cifar10-32', precision='auto', cache='runs/inversions')
batch_size: 16
out: runs/figure4-ablation
