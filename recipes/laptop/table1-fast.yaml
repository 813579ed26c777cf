# aca evaluate: the same transfer for ACA.fast().
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
offset: 50
limit: 100
surrogate: [timm/resnet18.a1_in1k]
victims:
  - ResNet-18=timm/resnet18.a1_in1k
  - ResNet-50=timm/resnet50.a1_in1k
  - MobileNet-v2=timm/mobilenetv2_100.ra_in1k
  - ViT-B=google/vit-base-patch16-224
attacks: [aca-fast]
defenses: [jpeg]
out: runs/table1-fast
trainer:
  precision: bf16-mixed
