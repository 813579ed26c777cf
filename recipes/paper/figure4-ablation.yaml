# aca evaluate: Figure 4: without and with momentum (MO) and differentiable boundary processing (DBP).
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
surrogate: [vit-b]
victims: [mn-v2, inc-v3, rn-50, dense-161, rn-152, ef-b7, mobvit-s, vit-b, swin-b, pvt-v2]
attacks:
  - origin=aca-paper(cache='runs/inversions', momentum=0, boundary=False)
  - MO=aca-paper(cache='runs/inversions', boundary=False)
  - MO+DBP=aca-paper(cache='runs/inversions')
out: runs/paper-figure4-ablation
