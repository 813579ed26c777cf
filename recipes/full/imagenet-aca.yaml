# aca finetune: a timm model against ACA. For your own classes, pass --data; the model then gets a new head.
model: timm/resnet50.a1_in1k
data: data/imagenet/train  # class folders
attacks: ['aca-fast(iterations=3, views=1)']
share: 0.5
average_decay: 0.999
batch_size: 64
workers: 8
out: runs/full-imagenet-aca
trainer:
  max_epochs: 10
  precision: bf16-mixed
