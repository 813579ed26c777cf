surrogate:
- model
victims: []
attacks:
- fgsm
saved: []
metrics: []
targeted: false
seed: 0
controls: false
batch_size: 8
allow_chance: false
defenses:
- jpeg
adaptive: false
eot_samples: null
