"""The explanation of each view of `explain`."""

from glassformer.render.answers import cache, cost, search, tokens

EXPLAINERS = {
    "tokens": tokens.explain,
    "search": search.explain,
    "cache": cache.explain,
    "cost": cost.explain,
}
