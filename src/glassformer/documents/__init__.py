"""Documents in and out again, with only their text changed."""

from glassformer.documents.names import FORMATS, format_of
from glassformer.documents.passages import Passage, Translated
from glassformer.documents.plain_lines import warn_about_lines
from glassformer.documents.translating import translate_document, translate_text

__all__ = [
    "FORMATS",
    "Passage",
    "Translated",
    "format_of",
    "translate_document",
    "translate_text",
    "warn_about_lines",
]
