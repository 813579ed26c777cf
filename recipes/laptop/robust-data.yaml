# aca generate: images in which only robust features say anything about the label.
data: uoft-cs/cifar10
split: train
limit: 25000
surrogate: [runs/cifar10-l2]
attacks: ['robust=aca_lightning.attacks.feature_match:FeatureMatch(iterations=20, step_size=0.8)']
batch_size: 128
out: runs/robust-data
trainer:
  precision: bf16-mixed
