import re
from pathlib import Path

import pytest
from helpers import ROOT, Plain, image_folder, photos, predictions
from torch.utils.data import DataLoader, TensorDataset

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_the_examples_run(page, resnet):
    from helpers import STANDARD

    from aca_lightning import load_classifier

    images = photos(2)
    labels = predictions(resnet, images)
    image_folder(Path("photos"), resnet, 2)
    names = {"model": load_classifier(STANDARD), "module": Plain(load_classifier(STANDARD))}  # Examples train them.
    names |= {"images": images, "labels": labels}
    names["__name__"] = __name__  # Dataclasses look their module up.
    names["loader"] = DataLoader(TensorDataset(images, labels), 2)
    for block in EXAMPLES[page]:
        exec(block, names)
    made = [names[name] for name in ("adversarial", "images") if name in names]
    made += [batch[0] for batch in getattr(names["module"], "seen", [])]
    if page == "README.md":
        assert names["trainer"].callback_metrics["aca/asr"] == 1
    else:
        assert Path("defended/report.html").exists() or any(not result.equal(images) for result in made)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
