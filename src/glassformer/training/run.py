"""A whole run: prepare a new one or find the unfinished one, then loop."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.lora import with_lora
from glassformer.corpus.filtering import LeftOut, usable_pairs
from glassformer.errors import ConfigError, TrainingError
from glassformer.text.tokenizer import Tokenizer
from glassformer.text.vocabulary import WordTokenizer
from glassformer.training.data import Say, open_pairs
from glassformer.training.defaults import choose_settings
from glassformer.training.display import Display
from glassformer.training.distributed import join_process_group
from glassformer.training.initialisation import (
    freeze_all_but_adapters,
    shrink_embeddings,
    with_dropout,
)
from glassformer.training.loop import Loop
from glassformer.training.report import missing_characters
from glassformer.training.run_folder import RunFolder, RunPlan, fingerprint
from glassformer.training.settings import Hyperparameters, Request
from glassformer.training.tasks import begin_task
from glassformer.training.watch import Publish, prepare_watch


def run(
    request: Request,
    output: Path,
    device: torch.device,
    overwrite: bool,
    publish_watch: Publish,
    must_end: Callable[[], bool] = lambda: False,
) -> None:
    """Once `must_end` says so, the run ends as if its time were up. A signal only pauses it."""
    started, folder = time.monotonic(), RunFolder(output)
    # Seeding is the run's own business: the caller's random numbers go on as they would have.
    with (
        join_process_group(device) as group,
        torch.random.fork_rng(devices=[]),
        ExitStack() as claims,
    ):
        display = Display(quiet=not group.is_main)

        def begin() -> Hyperparameters:
            arguments = fingerprint(request, group.size)
            claims.enter_context(folder.locked())
            if plan := folder.plan_to_resume(arguments, overwrite):
                return plan.settings
            with folder.preparing() as scratch:
                settings = _prepare(request, scratch, scratch / folder.start.name, display.say)
                folder.write_plan(RunPlan(request=arguments, settings=settings), scratch)
            if overwrite:
                folder.watch_page.unlink(missing_ok=True)
            return settings

        settings = group.run_on_main(begin)
        if group.all_max(not folder.start.exists())[0]:
            raise TrainingError(f"Every machine must see {output}. Put it on a shared file system.")
        words = f"word dropout {settings.word_dropout:g}, " if settings.word_dropout else ""
        display.say(
            f"Training on {group.size} × {group.device.type}: {settings.optimizer} at "
            f"{settings.learning_rate:.2g}, dropout {settings.dropout:g}, {words}"
            f"batches of {settings.batch_tokens:,} tokens"
        )
        if share := settings.both_directions:
            display.say(f"For the first {share:.0%} of the run, it learns the other direction too")
        Loop(folder, request, settings, group, display, started, publish_watch).run(must_end)


def _prepare(request: Request, stores: Path, start: Path, say: Say) -> Hyperparameters:
    """Write the tokenised corpus and the starting model, and choose the settings."""
    task, text, checkpoint, max_length = begin_task(request, say)
    if request.lora:
        torch.manual_seed(request.seed)
        checkpoint = replace(
            checkpoint, transformer=with_lora(checkpoint.transformer, request.lora)
        )
    if request.watch is not None:
        prepare_watch(request, task, checkpoint, stores)
    tokens = text.store(checkpoint, max_length, stores)
    parameters = checkpoint.parameter_count
    tokenizer = checkpoint.target_tokenizer
    vocabulary = f", and a vocabulary of {len(tokenizer):,} tokens" if len(tokenizer) else ""
    say(f"{parameters:,} parameters{vocabulary}")
    if request.lora:
        freeze_all_but_adapters(checkpoint.transformer)
        learning = sum(x.numel() for x in checkpoint.transformer.parameters() if x.requires_grad)
        say(f"LoRA of rank {request.lora}: {learning:,} of them are trained")
    if request.init is not None and task == "translation":
        _check_alphabet(request, tokenizer, say)
    if checkpoint.instructions and request.prefix is None:
        say(
            f"{checkpoint.name} is trained and measured without its instruction, which lowers "
            f'its scores. For a fair comparison, give --prefix "{checkpoint.instructions[0]}".'
        )
    if task == "translation" and not checkpoint.prose:
        say("The sources are not prose, so this model will get its lines whole, never split.")
    settings = choose_settings(
        request,
        task=task,
        max_length=max_length,
        tokens=tokens,
        parameters=parameters,
        d_model=checkpoint.config.d_model,
        had_dropout=checkpoint.config.dropout > 0,
        is_reversible=_is_reversible(checkpoint) and len(set(checkpoint.language_pair or ())) == 2,
    )
    if settings.both_directions and not _is_reversible(checkpoint):
        raise ConfigError("both_directions needs a translator with one vocabulary and no prefix.")
    if request.init is None:
        shrink_embeddings(checkpoint.transformer, settings.embedding_ratio)
    save_folder(with_dropout(checkpoint, settings.dropout), start)
    return settings


def _is_reversible(checkpoint: Checkpoint) -> bool:
    """Whether the stored ids of a target could be read as a source."""
    is_shared = checkpoint.source_tokenizer is checkpoint.target_tokenizer
    has_prefix = checkpoint.prefix or checkpoint.task_prefixes
    return checkpoint.config.is_encoder_decoder and is_shared and not has_prefix


def _check_alphabet(request: Request, tokenizer: Tokenizer, say: Say) -> None:
    if tokenizer.unknown_id is None or isinstance(tokenizer, WordTokenizer):
        return  # the one lacks nothing, and the other lacks words and not characters
    corpus = open_pairs(request, request.file, request.target_file)
    for message in missing_characters(tokenizer, usable_pairs(corpus, LeftOut())):
        say(message)
