"""The training loop: when to validate, to save and to stop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import is_model_folder, load_folder, save_folder
from glassformer.errors import TrainingError
from glassformer.training.batches import ChatBatches, LabelBatches
from glassformer.training.defaults import default_steps
from glassformer.training.display import Display, describe
from glassformer.training.distributed import ProcessGroup
from glassformer.training.initialisation import freeze_all_but_adapters
from glassformer.training.log import draw_curves, write_log
from glassformer.training.optimizer import learning_rate
from glassformer.training.report import comparison, learning_advice
from glassformer.training.run_folder import RunFolder, RunProgress
from glassformer.training.settings import Hyperparameters, Request
from glassformer.training.trainer import Trainer, diverged
from glassformer.training.validation import (
    Entry,
    Validator,
    best_entry,
    kept_entry,
    open_batches,
    validations_without_gain,
)
from glassformer.training.watch import Publish, Watcher

_VALIDATIONS = 10  # in a run, if `valid_steps` gives no more
_FEWEST_STEPS_BETWEEN = 50
_MOST_TIME_VALIDATING = 0.15  # of a run bounded by time
_MOST_TIME_SAVING = 0.05


class Loop:
    def __init__(
        self,
        folder: RunFolder,
        request: Request,
        settings: Hyperparameters,
        group: ProcessGroup,
        display: Display,
        started: float,
        publish_watch: Publish,
    ) -> None:
        self.folder, self.request, self.settings = folder, request, settings
        self.group, self.display = group, display
        self.checkpoint = load_folder(folder.start)
        if request.lora:
            freeze_all_but_adapters(self.checkpoint.transformer)
        batches = open_batches(folder.work, "train", self.checkpoint, settings, request.seed)
        display.unit = batches.unit
        self.trainer = Trainer(self.checkpoint.transformer, batches, settings, group, request.seed)
        self.validator = Validator(folder.work, self.checkpoint, settings)
        self.progress = RunProgress()
        if state := folder.read_state():
            self.progress = state[0]
            self.trainer.restore(state[1])
        self.watcher = Watcher(folder, self.checkpoint, publish_watch) if request.watch else None
        self._origin = started - self.progress.seconds
        self._next_save = self.progress.seconds + settings.save_seconds

        per_epoch = self.trainer.steps_per_epoch
        limits = [request.steps, request.epochs and math.ceil(request.epochs * per_epoch)]
        is_short = request.init is not None and isinstance(batches, ChatBatches | LabelBatches)
        unlimited = math.inf if request.minutes else default_steps(per_epoch, is_short)
        self._steps = min((limit for limit in limits if limit), default=unlimited)

    def run(self, must_end: Callable[[], bool]) -> None:
        progress = self.progress
        if must_end():
            raise TrainingError("The run was stopped before its first step.")
        if progress.step:
            self.display.say(f"Resuming at step {progress.step:,}")
        elif self.request.init is not None:  # to show what fine-tuning gains, and never to lose
            self._validate()
        if self.watcher:
            self.group.run_on_main(partial(self.watcher.begin, progress))
        with _stop_signals() as received, self.display.bar():
            pace = _SpeedMeter(self._share())
            while not self._finished():
                before = self._share()
                rate = learning_rate(
                    self.settings,
                    self.checkpoint.config.d_model,
                    progress.step + 1,
                    min(before, 0.999),
                )
                reverse = before < self.settings.both_directions and progress.step % 2 == 1
                loss, tokens = self.trainer.update(progress.step, rate, reverse)
                progress.step += 1
                progress.loss += loss * tokens
                progress.tokens += tokens
                if must_end():
                    self._steps = progress.step
                seconds = time.monotonic() - self._origin
                progress.seconds, stop = self.group.all_max(seconds, max(received, default=0))
                self.display.advance(
                    self._share(), progress.step, loss, *pace.after(tokens, self._share())
                )
                if self.watcher and self.watcher.is_due(before, self._share(), loss):
                    self.group.run_on_main(partial(self.watcher.look, progress, self._share()))
                if self._validation_due():
                    self._validate()
                if stop and not self._finished():
                    received.append(int(stop))
                    self.group.run_on_main(self._save_and_pause)
                    return
                if progress.seconds >= self._next_save:
                    self._next_save = progress.seconds + self.group.run_on_main(self._save)
            self.group.run_on_main(self._finish)

    def _share(self) -> float:
        """How much of the run is behind, by whichever limit is nearest."""
        share = self.progress.step / self._steps
        if self.request.minutes:  # the last validation must fit in too
            seconds = self.progress.seconds + self.progress.validation_seconds
            share = max(share, seconds / (60 * self.request.minutes))
        return min(share, 1.0)

    def _finished(self) -> bool:
        history = self.progress.history
        just_validated = history and 0 < history[-1]["step"] == self.progress.step
        return bool(just_validated) and (history[-1]["share"] >= 1 or self._out_of_patience())

    def _out_of_patience(self) -> bool:
        return 0 < self.settings.patience <= validations_without_gain(self.progress.history)

    def _validation_due(self) -> bool:
        progress, share = self.progress, self._share()
        last = progress.history[-1] if progress.history else {"step": 0, "share": 0, "seconds": 0}
        steps = progress.step - last["step"]
        if share >= 1:
            return True
        since = progress.seconds - last["seconds"]
        if self.request.minutes and progress.validation_seconds > _MOST_TIME_VALIDATING * since:
            return False
        if steps >= self.settings.valid_steps:
            return True
        next_part = int(share * _VALIDATIONS) > int(last["share"] * _VALIDATIONS)
        return next_part and steps >= _FEWEST_STEPS_BETWEEN

    def _validate(self) -> None:
        vars(self.progress).update(vars(self.group.run_on_main(self._measure_and_publish)))

    def _measure_and_publish(self) -> RunProgress:
        progress, began = self.progress, time.monotonic()
        entry = {
            "step": progress.step,
            "epoch": progress.step / self.trainer.steps_per_epoch,
            "share": self._share(),
            "seconds": progress.seconds,
            "train_loss": progress.loss / progress.tokens if progress.tokens else None,
            **self.validator.measure(),
        }
        if not math.isfinite(entry["valid_loss"]):
            raise diverged(progress.step)
        progress.history.append(entry)
        progress.loss, progress.tokens = 0.0, 0
        is_kept = kept_entry(progress.history) is entry
        if is_kept:
            save_folder(self.checkpoint, self.folder.path)
        write_log(self.folder.path, progress.history)
        draw_curves(self.folder.path, progress.history)
        mark = "best" if best_entry(progress.history) is entry else "kept"
        self.display.validated(entry, mark if is_kept else "")
        progress.validation_seconds = time.monotonic() - began
        return progress

    def _save(self) -> float:
        """Returns the seconds until the next save."""
        began = time.monotonic()
        tensors = self.trainer.tensors()
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise diverged(self.progress.step)
        self.folder.write_state(self.progress, tensors)
        if "save_seconds" in self.request.settings:
            return self.settings.save_seconds
        return max(self.settings.save_seconds, (time.monotonic() - began) / _MOST_TIME_SAVING)

    def _save_and_pause(self) -> None:
        self._save()
        history, step = self.progress.history, self.progress.step
        if history:
            holds = f"the best model so far: {describe(kept_entry(history))}"
        elif is_model_folder(self.folder.path):
            holds = "the model that it had, as no step has been validated yet."
        else:
            save_folder(self.checkpoint, self.folder.path)
            holds = f"the model of step {step:,}, which has not been validated."
        self._publish_watch()
        self.display.say(f"{self.folder.path} holds {holds}")
        self.display.say(f"Stopped and saved at step {step:,}. The same command resumes.")

    def _finish(self) -> None:
        history, fine_tuned = self.progress.history, self.request.init is not None
        best = kept_entry(history)
        if history[-1]["share"] < 1:
            self.display.say(f"Stopped early: no gain in {self.settings.patience} validations.")
        if fine_tuned:
            self._compare_with_parent(best)
        self._publish_watch()
        self.folder.discard_work()
        if not best["step"]:
            self.display.say("Fine-tuning did not beat the starting model, so that one is kept.")
        if not best["step"] and self.request.valid:
            self.display.say(
                f"{self.request.valid} decided that. If it is of the old kind, leave out --valid "
                "to keep the model that is best on the new data."
            )
        for advice in learning_advice(history, fine_tuned):
            self.display.say(advice, "yellow")
        self.display.say(f"Kept in {self.folder.path}: {describe(best)}", "bold green")

    def _publish_watch(self) -> None:
        if self.watcher:
            self.watcher.publish(self.progress)
            self.display.say(f"Open {self.folder.watch_page} to watch the model learn.")

    def _compare_with_parent(self, best: Entry) -> None:
        history, valid = self.progress.history, self.request.valid
        tuned = best if best["step"] else history[-1]
        self.display.say(f"From the starting model to that of step {tuned['step']:,}:")
        self.display.say(comparison(str(valid or "new data, held out"), history[0], tuned))
        if valid:  # then no new data is held out
            before = self._measure_on_training_data(load_folder(self.folder.start))
            model = self.checkpoint if tuned is history[-1] else load_folder(self.folder.path)
            after = self._measure_on_training_data(model)
            self.display.say(comparison("new data, trained on (which flatters)", before, after))

    def _measure_on_training_data(self, model: Checkpoint) -> Entry:
        model.transformer.to(self.group.device)
        return Validator(self.folder.work, model, self.settings, "train").measure()


class _SpeedMeter:
    """Speed and time left, as measured since this process took its first step."""

    def __init__(self, share: float) -> None:
        self._began, self._first_share, self._tokens = time.monotonic(), share, 0

    def after(self, tokens: int, share: float) -> tuple[float, float]:
        self._tokens += tokens
        seconds = max(time.monotonic() - self._began, 1e-6)
        return self._tokens / seconds, seconds * (1 - share) / max(share - self._first_share, 1e-9)


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back until the block has saved, and then let them act."""
    received: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
        raise TrainingError("Training was stopped by a signal.")  # the program's handler returned
