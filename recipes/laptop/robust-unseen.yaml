# aca evaluate: the robust checkpoints under every unrestricted attack that they did not train on.
data: uoft-cs/cifar10
split: test
limit: 32
surrogate:
  - standard=checkpoints/cifar10-standard
  - pgd=checkpoints/cifar10-pgd
  - iat=checkpoints/cifar10-iat
  - aca=checkpoints/cifar10-aca
attacks:
  - sae
  - adef
  - recoloradv
  - cadv-local
  - tadv-local=tadv-local(features='checkpoints/cifar10-vgg')
  - ace
  - colorfool-local
  - ncf-local
  - style-local=style-local(features='checkpoints/cifar10-vgg')
metrics: []
batch_size: 32
out: runs/robust-unseen
trainer:
  precision: bf16-mixed
