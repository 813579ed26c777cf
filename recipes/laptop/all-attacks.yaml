# aca evaluate: every attack beside ACA, on the first 32 photographs of table1-transfer.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
offset: 50
limit: 32
surrogate: [timm/resnet18.a1_in1k]
victims:
  - ResNet-18=timm/resnet18.a1_in1k
  - ResNet-50=timm/resnet50.a1_in1k
  - MobileNet-v2=timm/mobilenetv2_100.ra_in1k
  - ViT-B=google/vit-base-patch16-224
attacks: [sae, adef, recoloradv, cadv-local, tadv-local, ace, colorfool-local, ncf-local, style-local, fgsm, pgd, mifgsm]
metrics: []
out: runs/all-attacks
trainer:
  precision: bf16-mixed
