"""Defence benchmarking: transfer evaluation with each victim also behind each defence."""

from typing import Any

from aca_lightning.defenses import Purifier, as_defense, create_defense
from aca_lightning.errors import InputError
from aca_lightning.modules.preflight import shared_classes
from aca_lightning.modules.transfer import TransferEvaluation
from aca_lightning.modules.trials import NO_DEFENSE, Trial
from aca_lightning.names import as_given, by_label


class DefenseBenchmark(TransferEvaluation):
    """Scores every result on every victim, undefended and behind each defence.

    Args:
        defenses: Names, `Defense` objects or functions of images, in a list or a mapping from labels.
        adaptive: Also run each attack on each defended victim itself, with BPDA and EOT.
        eot_samples: Random runs of a defence per adaptive gradient. Default: each defence's own.
        settings: Those of `TransferEvaluation`.
    """

    def __init__(
        self,
        data: Any = None,
        *,
        defenses: Any,
        adaptive: bool = False,
        eot_samples: int | None = None,
        **settings: Any,
    ) -> None:
        built = by_label("defence", defenses, create_defense, seed=settings.get("seed", 0))
        if any(label == NO_DEFENSE for label in built):
            raise InputError(f"{NO_DEFENSE!r} stands for the undefended victim, which is always scored.")
        super().__init__(data, **settings)
        self.defenses = {label: as_defense(defense) for label, defense in built.items()}
        self.adaptive = adaptive
        self.choices |= {"adaptive": adaptive, "eot_samples": eot_samples}
        self.config |= {"defenses": as_given(defenses), **self.choices}
        sample = self.images[0][0][None]
        for label, defense in self.defenses.items():
            defense.check(sample)
            if not isinstance(defense, Purifier):  # It may decide with networks of its own.
                victim, model = next(iter(self.lineup.victims.items()))
                shared_classes({victim: model, f"the defence {label}": defense(model)}, sample[0])
        if adaptive and not self.attacks:
            raise InputError("An adaptive run needs an attack; saved images cannot adapt. Add --attacks.")
        for label, attack in self.attacks.items() if adaptive else ():
            for victim, model in self.lineup.victims.items():
                aims = {name: defense(model).adaptive(eot_samples) for name, defense in self.defenses.items()}
                known = [self.lineup.digests[victim]]
                self.trials += [
                    Trial(f"{label} (adaptive)", victim, attack, [aim], known, judge=(victim, name))
                    for name, aim in {NO_DEFENSE: model, **aims}.items()
                ]

    def notes(self) -> list[str]:
        if self.adaptive or not self.defenses:
            return super().notes()
        return [
            *super().notes(),
            "The attacks did not know the defences. An attacker who does (--adaptive) may do much better.",
        ]
