# aca evaluate: the cheap defences against an attacker who knows them.
data: uoft-cs/cifar10
split: test
limit: 64
surrogate: [checkpoints/cifar10-standard]
victims: [standard=checkpoints/cifar10-standard]
attacks: [pgd]
defenses:
  - jpeg
  - bit-reduction
  - resize-pad
  - nips-r3-local
  - hgd-local=hgd-local(weights='checkpoints/cifar10-hgd')
adaptive: true
metrics: []
batch_size: 16
out: runs/table2-adaptive
