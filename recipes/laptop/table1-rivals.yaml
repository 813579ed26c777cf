# aca evaluate: the same for MI-FGSM, and for BSR a little above ACA's SSIM. Needs torchattack.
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
attacks:
  - mifgsm
  - BSR=benchmarks/rivals.py:bsr(radius=7/255)
defenses: [jpeg]
batch_size: 2
out: runs/table1-rivals
