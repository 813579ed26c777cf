# aca evaluate: Table 1 for the surrogates that read 224 px. ILM is reconstruction alone.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
surrogate: [mn-v2, rn-50, vit-b]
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
out: runs/paper-table1-transfer
