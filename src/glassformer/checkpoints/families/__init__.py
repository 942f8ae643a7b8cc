"""One file for each family of public checkpoints, listed under its `model_type`."""

from glassformer.checkpoints.families.bart import Bart
from glassformer.checkpoints.families.bert import Bert
from glassformer.checkpoints.families.family import Family
from glassformer.checkpoints.families.gpt2 import Gpt2
from glassformer.checkpoints.families.marian import Marian
from glassformer.checkpoints.families.t5 import T5

FAMILIES: dict[str, Family] = {
    "marian": Marian(),
    "bart": Bart(),
    "t5": T5(),
    "bert": Bert(),
    "gpt2": Gpt2(),
}
