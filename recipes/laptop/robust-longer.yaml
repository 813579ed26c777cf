# aca evaluate: whether five times the iterations of robust-white-box break cifar10-aca.
data: uoft-cs/cifar10
split: test
limit: 100
surrogate: [aca=checkpoints/cifar10-aca]
attacks:
  - aca x5=aca(iterations=20)
  - pgd x5=pgd(iterations=100)
metrics: []
batch_size: 50
out: runs/robust-longer
