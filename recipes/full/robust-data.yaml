# aca generate: images in which only robust features say anything about the label, after cifar10-l2.
data: uoft-cs/cifar10
split: train
surrogate: [runs/full-cifar10-l2]
attacks: ['robust=aca_lightning.attacks.feature_match:FeatureMatch']
batch_size: 1000
out: runs/full-robust-data
