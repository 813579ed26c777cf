# aca distill: writes the denoiser that ships in the package for ACA.fast().
teacher: google/ddpm-cifar10-32
data: uoft-cs/cifar10
split: train
out: runs/ddpm-cifar10-32-distilled
trainer:
  max_epochs: 2
  precision: bf16-mixed
