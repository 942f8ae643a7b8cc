"""mBART and mBART-50: BART with pre-norm, told each language by a token."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding, Languages
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.bart import Bart
from glassformer.checkpoints.huggingface.families.family import stated_languages, written_languages
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.subword import open_processor
from glassformer.text.tokenizer import Tokenizer

_SENTENCEPIECE = "sentencepiece.bpe.model"
# The SentencePiece file lacks the languages. They follow its pieces, in this order.
_CODES = (
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT "
    "lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN"
)
_LATER_CODES = (
    "af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF "
    "pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"
)
_IS_FIFTY = {
    f"MBart{number}Tokenizer{speed}": bool(number)
    for number in ("", "50")
    for speed in ("", "Fast")
}


class Mbart(Bart):
    architectures = ("MBartForConditionalGeneration", "MBartModel")
    sequence_classifier = None
    tokenizer_files = ((pipelines.PIPELINE,), (_SENTENCEPIECE,))
    prose = True
    renames: ClassVar = {**Bart.renames, "final_norm": "layer_norm"}

    def config(self, settings: JsonFile) -> Config:
        """transformers builds these layers whatever old keys such as normalize_before say."""
        config = self.layout(settings, 50265)
        return replace(config, positions="learned", embedding_norm=True, norm_placement="pre")

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        """They give the text and the end token. Whoever knows the language adds its token."""
        codes = _codes(options)
        if (folder / pipelines.PIPELINE).is_file():
            pipeline = pipelines.whole_pipeline(folder, options)
            pipelines.add_tokens(pipeline, codes, folder, options)
            pipelines.put_markers(pipeline, "$A </s>", "$A $B </s>")
            return pipelines.for_both_sides(pipeline, options)
        proto = (folder / _SENTENCEPIECE).read_bytes()
        processor = open_processor(proto)
        pieces = ["<s>", "<pad>", "</s>", "<unk>"]
        pieces += map(processor.id_to_piece, range(3, len(processor)))
        pieces += [f"__{code[:2]}__" for code in codes]  # how this tokenizer spells a language
        tokenizer = RenumberedTokenizer(proto, pieces)
        return tokenizer, tokenizer

    def languages(self, tokenizer: Tokenizer, options: JsonFile, decoding: Decoding) -> Languages:
        tokens = pipelines.language_tokens(tokenizer, _codes(options))
        is_original = not _is_fifty(options)
        starts = is_original and decoding.first_id not in tokens.values()
        target_id = decoding.start_id if starts else decoding.first_id
        languages = stated_languages(tokens, options, target_id)
        return replace(languages, code_last=is_original, code_starts=starts)

    def written_options(self, checkpoint: Checkpoint) -> dict[str, Any]:
        is_original = checkpoint.languages and checkpoint.languages.code_last
        name = "MBartTokenizer" if is_original else "MBart50Tokenizer"
        return written_languages(checkpoint.languages) | {"tokenizer_class": name}

    def sentencepiece_files(self, tokenizer: RenumberedTokenizer) -> dict[str, Any]:
        return {_SENTENCEPIECE: tokenizer.proto}


def _is_fifty(options: JsonFile) -> bool:
    """Only the tokenizer's class tells, and older folders name it in config.json."""
    if "tokenizer_class" not in options.values:
        options = JsonFile(options.path.with_name("config.json"))
    return options.choice("tokenizer_class", "MBartTokenizer", _IS_FIFTY)


def _codes(options: JsonFile) -> list[str]:
    return (f"{_CODES} {_LATER_CODES}" if _is_fifty(options) else _CODES).split()
