# aca evaluate: Table 2's robust models, on the images of table2-input-defenses. R&P as published is the incres-v2-ens row.
saved: [runs/paper-table2-input-defenses]
victims: [inc-v3-ens3, inc-v3-ens4, incres-v2-ens, res-de=res-de@weights/res50-debiased.pth.tar, shape-res]
defenses: [resize-pad]
out: runs/paper-table2-robust-models
