# aca evaluate: Table 4's seconds per image, and both presets on the real Stable Diffusion weights. No cache, so inversion counts.
data: data/nips17  # images/ and images.csv of the NIPS 2017 set
size: 224
surrogate: [mn-v2]
victims: [mn-v2, inc-v3, rn-50, dense-161, rn-152, ef-b7, mobvit-s, vit-b, swin-b, pvt-v2]
attacks:
  - aca-paper
  - aca-on-sd=aca(manifold='CompVis/stable-diffusion-v1-4')
  - aca
  - aca-fast
out: runs/paper-table4-presets
