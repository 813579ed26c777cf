# aca evaluate: every defence on CIFAR-10, DiffPure as published. BSR, at about ACA's SSIM, needs torchattack.
data: uoft-cs/cifar10
split: test
limit: 64
surrogate: [checkpoints/cifar10-standard]
victims: [standard=checkpoints/cifar10-standard]
attacks:
  - aca
  - mifgsm
  - BSR=benchmarks/rivals.py:bsr(radius=6/255)
defenses:
  - jpeg
  - bit-reduction
  - resize-pad
  - nips-r3-local
  - hgd-local=hgd-local(weights='checkpoints/cifar10-hgd')
  - diffpure
batch_size: 16
out: runs/table2-defenses-cifar10
