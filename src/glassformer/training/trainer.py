"""One update after another: a model, its optimiser and its batches."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from glassformer.accelerate.training import prepare_for_training
from glassformer.core.transformer import Transformer
from glassformer.errors import TrainingError
from glassformer.training.batches import Batches, PairBatches
from glassformer.training.distributed import ProcessGroup
from glassformer.training.loss import Objective
from glassformer.training.optimizer import Optimizer
from glassformer.training.settings import Hyperparameters
from glassformer.training.word_dropout import drop_words


class Trainer:
    def __init__(
        self,
        transformer: Transformer,
        batches: Batches,
        settings: Hyperparameters,
        group: ProcessGroup,
        seed: int,
    ) -> None:
        self._transformer, self._batches = transformer.to(group.device), batches
        self._group, self._seed = group, seed
        prepare_for_training(transformer)
        drop_words(transformer, settings.word_dropout)
        objective = Objective(transformer, settings.label_smoothing, settings.balancing_loss)
        self._objective = group.wrap(objective)
        self._optimizer = Optimizer(transformer, settings)
        self._per_step = settings.accumulate * group.size
        self.steps_per_epoch = batches.per_epoch / self._per_step

    def update(self, step: int, rate: float, reverse: bool = False) -> tuple[float, int]:
        """Take step 0, 1, …. Returns the mean loss of this process, and the group's token count.

        In `reverse`, a translator learns to write its sources.
        """
        group, batches, objective = self._group, self._batches, self._objective
        if not self._transformer.training:
            self._transformer.train()
        indices = range(step * self._per_step, (step + 1) * self._per_step)
        rows = {index: batches.rows(index) for index in indices}
        if reverse:
            assert isinstance(batches, PairBatches)
            batches = batches.reversed()
        tokens = sum(map(batches.label_count, rows.values()))
        own = indices[group.rank :: group.size]
        total = torch.zeros((), device=group.device)
        for index in own:
            # Dropout follows from the batch's number, so no random state needs saving.
            self._seed_dropout(
                int(np.random.SeedSequence([self._seed, index]).generate_state(1)[0])
            )
            holds_back = isinstance(objective, DistributedDataParallel) and index != own[-1]
            with objective.no_sync() if holds_back else nullcontext():  # type: ignore[operator]
                with self._optimizer.mixed_precision():
                    smoothed, plain = objective(batches.tensors(rows[index], group.device))
                # The group's gradients are averaged, which its size undoes.
                self._optimizer.backward(smoothed * (group.size / tokens))
            total += plain
        if not self._optimizer.step(rate):
            raise diverged(step + 1)
        return total.item() / sum(batches.label_count(rows[index]) for index in own), tokens

    def _seed_dropout(self, seed: int) -> None:
        if self._group.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # `manual_seed` queues work for absent GPUs
        else:
            torch.manual_seed(seed)

    def _learning(self) -> dict[str, Tensor]:
        return {name: x for name, x in self._transformer.named_parameters() if x.requires_grad}

    def tensors(self) -> dict[str, Tensor]:
        """All that the next update depends on."""
        weights = {f"model/{name}": one for name, one in self._learning().items()}
        moments = {f"optimizer/{name}": one for name, one in self._optimizer.tensors().items()}
        return {**weights, **moments}

    @torch.no_grad()
    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, parameter in self._learning().items():
            parameter.copy_(tensors.pop(f"model/{name}"))
        self._optimizer.restore(
            {key.removeprefix("optimizer/"): one for key, one in tensors.items()}
        )


def diverged(step: int) -> TrainingError:
    return TrainingError(
        f"The loss or its gradient is not finite at step {step:,}. What was saved before is "
        "unchanged. Start again with --overwrite and a lower --set learning_rate."
    )
