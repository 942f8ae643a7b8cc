"""A model's tokenizer and chat template, as the files that transformers reads."""

from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.chat_template import TEMPLATE
from glassformer.checkpoints.huggingface.families.family import Family
from glassformer.checkpoints.huggingface.families.pipelines import PIPELINE
from glassformer.checkpoints.huggingface.importing import TOKENIZER_OPTIONS
from glassformer.errors import ModelError
from glassformer.text.converting import as_pipeline
from glassformer.text.imported import ImportedTokenizer, PipelineTokenizer
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import UNKNOWN_ID, Tokenizer
from glassformer.text.vocabulary import CharacterTokenizer

# A folder of ours keeps no roles of special tokens, so they are told by their spelling.
_ROLES = {
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>"),
    "eos_token": ("</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>"),
    "pad_token": ("<pad>", "[PAD]", "<|padding|>"),
    "unk_token": ("<unk>", "[UNK]"),
    "cls_token": ("[CLS]",),
    "sep_token": ("[SEP]",),
    "mask_token": ("<mask>", "[MASK]"),
}


def special_tokens(checkpoint: Checkpoint) -> dict[str, int]:
    """By role, such as eos_token. Batches need a pad_token, so some other token may stand in."""
    tokenizer = checkpoint.target_tokenizer
    if not len(tokenizer):
        return {}
    ids = _special_ids(tokenizer)
    roles = {role: ids[x] for role, names in _ROLES.items() for x in reversed(names) if x in ids}
    if (end_id := checkpoint.decoding.end_id) is not None and end_id in ids.values():
        roles["eos_token"] = end_id
    if template := checkpoint.chat_template:
        roles |= {role: ids[one] for role, one in template.special_tokens.items() if one in ids}
    # A decoder's classifier would skip a marker that is also the padding.
    markers = tokenizer.encode("")
    spare = [roles.get(role) for role in ("pad_token", "eos_token", "bos_token")]
    usable = [one for one in (*spare, *ids.values()) if one is not None and one not in markers]
    return {"pad_token": usable[0]} | roles if usable else roles


def _special_ids(tokenizer: Tokenizer) -> dict[str, int]:
    if isinstance(tokenizer, PipelineTokenizer):
        added = tokenizer.pipeline.get_added_tokens_decoder()
        return {one.content: index for index, one in sorted(added.items())}
    ids = tokenizer.special_ids | {tokenizer.unknown_id or UNKNOWN_ID}
    return {tokenizer.piece(index): index for index in sorted(ids)}


def tokenizer_files(checkpoint: Checkpoint, family: Family) -> dict[str, Any]:
    tokenizer, config = checkpoint.target_tokenizer, checkpoint.config
    if not config.vocab_size:
        return {}
    if checkpoint.source_tokenizer is not tokenizer:
        raise ModelError(f"Cannot export {checkpoint.name}: only Marian has two vocabularies.")
    options: dict[str, Any] = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # which follows tokenizer.json to the letter
        "model_max_length": config.max_length,
        "clean_up_tokenization_spaces": isinstance(tokenizer, PipelineTokenizer) and tokenizer.tidy,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    if config.segments > 1:
        options["model_input_names"].insert(1, "token_type_ids")
    options |= {role: tokenizer.piece(one) for role, one in special_tokens(checkpoint).items()}
    files: dict[str, Any] = {TOKENIZER_OPTIONS: options}
    if template := checkpoint.chat_template:
        options |= template.special_tokens
        files[TEMPLATE] = template.source.encode()
    elif not isinstance(tokenizer, ImportedTokenizer):
        options["split_special_tokens"] = True  # ours never read a special token from text
    options |= family.written_options(checkpoint)
    if isinstance(tokenizer, PipelineTokenizer | SubwordTokenizer | CharacterTokenizer):
        return files | {PIPELINE: as_pipeline(tokenizer).to_str().encode()}
    if not isinstance(tokenizer, RenumberedTokenizer):
        raise ModelError(
            f"Cannot export {checkpoint.name}, which has tokenizer={tokenizer.kind}. "
            "transformers can run only tokenizer=subword or character."
        )
    if not (vocabulary := family.sentencepiece_files(tokenizer)):
        raise ModelError(f"Cannot export {checkpoint.name}: that family has no such tokenizer.")
    return files | vocabulary
