"""The ACA paper's models by short name, with the weights and input sizes that it evaluates them at."""

from collections.abc import Callable
from functools import partial

from aca_lightning.models.classifier import Classifier
from aca_lightning.models.robust import debiased_resnet, ensemble_inception, shape_resnet

PINNED: dict[str, tuple[str, int]] = {
    "mn-v2": ("torchvision/mobilenet_v2.IMAGENET1K_V1", 224),
    "inc-v3": ("torchvision/inception_v3.IMAGENET1K_V1", 299),
    "rn-50": ("timm/resnet50.tv_in1k", 224),
    "dense-161": ("timm/densenet161.tv_in1k", 224),
    "rn-152": ("timm/resnet152.tv_in1k", 224),
    "ef-b7": ("torchvision/efficientnet_b7.IMAGENET1K_V1", 224),
    "mobvit-s": ("timm/mobilevit_s.cvnets_in1k", 320),
    "vit-b": ("timm/vit_base_patch16_224.augreg2_in21k_ft_in1k", 224),
    "swin-b": ("timm/swin_base_patch4_window7_224.ms_in22k_ft_in1k", 224),
    "pvt-v2": ("timm/pvt_v2_b5.in1k", 224),
    "incres-v2-ens": ("timm/inception_resnet_v2.tf_ens_adv_in1k", 299),
    "adv-inc-v3": ("timm/inception_v3.tf_adv_in1k", 299),
}

CONVERTED: dict[str, Callable[[str | None], Classifier]] = {
    "inc-v3-ens3": partial(ensemble_inception, "ens3"),
    "inc-v3-ens4": partial(ensemble_inception, "ens4"),
    "res-de": debiased_resnet,
    "shape-res": shape_resnet,
}
