# aca generate: images in which only non-robust features say anything about the label, after cifar10-standard.
data: uoft-cs/cifar10
split: train
surrogate: [runs/full-cifar10-standard]
attacks: ['non-robust=aca_lightning.attacks.feature_match:FeatureMatch']
batch_size: 1000
out: runs/full-non-robust-data
