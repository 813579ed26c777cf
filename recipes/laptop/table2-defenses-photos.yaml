# aca evaluate: input defences before a ResNet-50, on 32 photographs.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
offset: 50
limit: 32
surrogate: [timm/resnet18.a1_in1k]
victims: [ResNet-50=timm/resnet50.a1_in1k]
attacks: [aca, mifgsm]
defenses: [jpeg, bit-reduction, resize-pad, nips-r3-local, diffpure-tiled=diffpure-tiled(steps=2)]
metrics: []
out: runs/table2-defenses-photos
