# aca evaluate: Table 1's first block, whose images are 320 px.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 320
surrogate: [mobvit-s]
victims: [mn-v2, inc-v3, rn-50, dense-161, rn-152, ef-b7, mobvit-s, vit-b, swin-b, pvt-v2]
attacks:
  - ILM=aca-paper(cache='runs/inversions', iterations=0)
  - ACA=aca-paper(cache='runs/inversions')
  - mifgsm
  - sae
  - adef
  - recoloradv
  - cadv
  - tadv
  - ace
  - colorfool
  - ncf
out: runs/paper-table1-transfer-mobvit
