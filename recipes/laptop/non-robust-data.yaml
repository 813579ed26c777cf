# aca generate: images in which only non-robust features say anything about the label.
data: uoft-cs/cifar10
split: train
limit: 25000
surrogate: [checkpoints/cifar10-vgg]
attacks: ['non-robust=aca_lightning.attacks.feature_match:FeatureMatch(iterations=20, step_size=0.8)']
batch_size: 128
out: runs/non-robust-data
trainer:
  precision: bf16-mixed
