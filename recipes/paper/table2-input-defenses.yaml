# aca evaluate: Table 2's input defences before Inc-v3 ens3. The HGD file and DiffPure's model are yours to supply.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
surrogate: [vit-b]
victims: [inc-v3-ens3]
attacks:
  - ILM=aca-paper(cache='runs/inversions', iterations=0)
  - ACA=aca-paper(cache='runs/inversions')
  - mifgsm
defenses:
  - hgd=hgd(weights='weights/denoise_incepv3_012.ckpt')
  - nips-r3
  - jpeg
  - bit-reduction
  - diffpure=diffpure(manifold='weights/imagenet-256-unconditional')  # a diffusers folder
out: runs/paper-table2-input-defenses
