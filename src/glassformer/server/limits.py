"""How much the server takes on. docs/serving.md states each.

The limits of the playground's texts and traces are in api/playground/requests.py and passes.py.
"""

BODY_BYTES = 1 << 20
FILE_BYTES = 10 << 20
MEDIA_BYTES = 30 << 20  # of a picture or a sound
BYTES_IN_FLIGHT = 100 << 20  # of all bodies
STORED_BYTES = 100 << 20  # of pictures and sounds; and as much again of translated files
REQUESTS_IN_FLIGHT = 256

CHARACTERS = 100_000  # of one request's texts, or of a document's
CHARACTERS_WAITING = 1_000_000
ALTERNATIVES = 9
DOCUMENTS = 4  # of the playground, whose translations are kept for a page that is loaded again

TOKENS = 4096  # that one choice may write
CHOICES = 128  # prompts times n
STOPS = 64
WRITING_AT_ONCE = 8  # in one batch; each holds a cache
CONVERSATIONS = 4  # whose caches are kept for their next turn

TRAINING_MINUTES = 30

BODY_SECONDS = 30
ANSWER_SECONDS = 300
FILE_SECONDS = 600
