import pytest
import torch
from helpers import Plain, quick, small_net, trainer
from torch.utils.data import DataLoader, TensorDataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from aca_lightning import ACATransform, InputError


def test_in_compose_with_pairs_and_dicts(net, batch):
    pipeline = v2.Compose([v2.RandomHorizontalFlip(1.0), ACATransform(quick(), net), v2.Normalize([0.5], [0.5])])
    expected = 2 * quick()(net, batch[0].flip(3), batch[1]) - 1
    images, labels = pipeline(*batch)
    torch.testing.assert_close(images, expected)
    assert labels is batch[1]
    result = pipeline({"label": batch[1], "image": tv_tensors.Image(batch[0])})
    assert isinstance(result["image"], tv_tensors.Image)
    torch.testing.assert_close(result["image"].data, expected)


def test_a_single_image_with_a_plain_label(net, batch):
    image, label = ACATransform(quick(), net)(batch[0][0], int(batch[1][0]))
    assert torch.equal(image, quick()(net, batch[0][:1], batch[1][:1])[0])
    assert label == int(batch[1][0])


def test_after_batch_transfer_in_validate_and_fit(batch):
    class Attacked(Plain):
        def __init__(self):
            super().__init__()
            self.attack = ACATransform(quick(), self)
            self.example_input_array = batch[0]

        def forward(self, images):
            if torch.is_grad_enabled():
                self.log("inside", 1.0)
            return self.net(images)

        def on_after_batch_transfer(self, inputs, dataloader_idx):
            return self.attack(inputs)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.0)

    module, data = Attacked(), DataLoader(TensorDataset(*batch), 4)
    trainer().validate(module, data)
    trainer(max_epochs=2, enable_model_summary=True).fit(module, data)
    for (images, _), epoch in zip(module.seen, (0, 0, 1), strict=True):
        assert torch.equal(images, quick()(small_net(), *batch, epoch=epoch))
    assert module.state_dict().keys() == Plain().state_dict().keys()


def test_an_image_without_a_label_and_soft_labels_are_refused(net, batch):
    with pytest.raises(InputError, match="needs images and labels"):
        ACATransform(quick(), net)(batch[0])
    with pytest.raises(InputError, match="MixUp"):
        v2.Compose([v2.MixUp(num_classes=5), ACATransform(quick(), net)])(*batch)


def test_workers_are_refused(net, batch):
    data = DataLoader([batch], batch_size=None, collate_fn=ACATransform("fgsm", net), num_workers=1)
    with pytest.raises(InputError, match="num_workers=0"):
        next(iter(data))
