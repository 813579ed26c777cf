# aca evaluate: Table 3, and the gallery of Figure 3. Needs the iqa extra.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
surrogate: [mn-v2]
attacks:
  - ILM=aca-paper(cache='runs/inversions', iterations=0)
  - ACA=aca-paper(cache='runs/inversions')
  - mifgsm
metrics: [dinov2, lpips, nima-ava, hyperiqa, musiq-ava, musiq-koniq, tres]
out: runs/paper-table3-quality
