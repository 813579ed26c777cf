# aca finetune: the same against Stable Diffusion. Each step attacks 4 images, and replays 32.
model: timm/resnet50.a1_in1k
data: data/imagenet/train  # class folders
attacks: ["aca(manifold='CompVis/stable-diffusion-v1-4', iterations=2, views=4)"]
share: 0.0625
replay_size: 4096
held_out: 128
average_decay: 0.999
batch_size: 64
workers: 8
out: runs/full-imagenet-aca-sd
trainer:
  max_epochs: 1
  precision: bf16-mixed
