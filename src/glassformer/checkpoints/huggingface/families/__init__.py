"""One file for each family of public checkpoints, listed under its `model_type`."""

from glassformer.checkpoints.huggingface.families.bart import Bart
from glassformer.checkpoints.huggingface.families.bert import Bert
from glassformer.checkpoints.huggingface.families.distilbert import DistilBert
from glassformer.checkpoints.huggingface.families.family import Family
from glassformer.checkpoints.huggingface.families.gemma import Gemma2, Gemma3, Gemma3Text
from glassformer.checkpoints.huggingface.families.gpt2 import Gpt2
from glassformer.checkpoints.huggingface.families.gpt_neox import GptNeox
from glassformer.checkpoints.huggingface.families.llama import Llama
from glassformer.checkpoints.huggingface.families.m2m100 import M2m100
from glassformer.checkpoints.huggingface.families.marian import Marian
from glassformer.checkpoints.huggingface.families.mbart import Mbart
from glassformer.checkpoints.huggingface.families.mistral import Mistral
from glassformer.checkpoints.huggingface.families.mixtures import Mixtral, Qwen3Moe
from glassformer.checkpoints.huggingface.families.mt5 import Mt5
from glassformer.checkpoints.huggingface.families.qwen2 import Qwen2
from glassformer.checkpoints.huggingface.families.qwen3 import Qwen3
from glassformer.checkpoints.huggingface.families.roberta import Roberta
from glassformer.checkpoints.huggingface.families.t5 import T5
from glassformer.checkpoints.huggingface.families.vision import Dinov2, Vit
from glassformer.checkpoints.huggingface.families.whisper import Whisper
from glassformer.checkpoints.huggingface.families.xlm_roberta import XlmRoberta

FAMILIES: dict[str, Family] = {
    "marian": Marian(),
    "bart": Bart(),
    "mbart": Mbart(),
    "t5": T5(),
    "mt5": Mt5(),
    "m2m_100": M2m100(),
    "bert": Bert(),
    "roberta": Roberta(),
    "xlm-roberta": XlmRoberta(),
    "distilbert": DistilBert(),
    "gpt2": Gpt2(),
    "gpt_neox": GptNeox(),
    "llama": Llama(),
    "mistral": Mistral(),
    "qwen2": Qwen2(),
    "qwen3": Qwen3(),
    "mixtral": Mixtral(),
    "qwen3_moe": Qwen3Moe(),
    "gemma2": Gemma2(),
    "gemma3_text": Gemma3Text(),
    "gemma3": Gemma3(),
    "vit": Vit(),
    "dinov2": Dinov2(),
    "whisper": Whisper(),
}

# Near relatives of those, and what each does that the model cannot
UNSUPPORTED = {
    "olmoe": "norms its queries and keys across all heads at once",
    "mpnet": "has both learned and relative positions",
}
