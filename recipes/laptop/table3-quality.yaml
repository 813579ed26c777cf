# aca evaluate: image quality, and the gallery of Figure 3. Needs the iqa extra.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
offset: 50
limit: 8
surrogate: [timm/resnet18.a1_in1k]
attacks: [aca, aca-fast, mifgsm]
metrics: [dinov2, lpips, nima-ava, hyperiqa, musiq-ava, musiq-koniq, tres]
out: runs/table3-quality
