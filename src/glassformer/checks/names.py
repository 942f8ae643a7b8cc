"""What people call things: the role of an argument or an attribute, judged by its name."""

import re
from collections.abc import Iterable

_COUNT = "(n|num|nb|numberof)?"
_SIZE = "(dim|dims|size|dimension|width)"
_SIDE = "(src|source|enc|encoder|tgt|trg|target|dec|decoder|input|output)?"

# Names are compared in lower case, without underscores.
_ROLES = {
    # Sizes and settings
    "d_model": f"d|dim|dims|width|size|depth|channels|dimension|{_COUNT}(features|hiddens)"
    f"|(d|n|dim)(model|wordvec|embd|embed|emb|embedding|in|out|inp|hidden|state)"
    "|(normalized|parameters)?shape"
    f"|(model|embed|embedding|emb|em|hidden|hid|feature|features|input|output|in|out){_SIZE}",
    "d_k": f"dk|dv|dq|dkv|dh|hs|hd|nelem|(d|dim)(head|key|k|v|value)|querypreattnscalar"
    f"|(head|key|value|query|qk|rope|rotary){_SIZE}",
    "heads": f"h|nh|nq|{_COUNT}(attention|attn|q|query)?heads?|heads?count|headnum",
    "kv_heads": f"{_COUNT}((kv|keyvalue|local)(heads?|groups?)|(query)?groups|(heads?)?kv)",
    "experts": f"{_COUNT}(local|routed)?experts?",
    "choices": f"topk|{_COUNT}(activ(e|ated)experts|experts?pertok(en)?)",
    "layer": "layer(id|idx|index|num|number)|blockidx",
    "rotary_base": "(rope|rotary)?(theta|base|thetabase)",
    "dtype": "dtype",
    "d_ff": f"dff|dffn|dinner|dhid|nhid|ninner|(d|dim)(ff|feedforward|mlp)|ffn?(num)?hiddens?"
    f"|(ff|ffn|pf|mlp|inner|feedforward|intermediate)(hidden)?{_SIZE}",
    "expansion": "(forward)?expansion(factor)?|mlpratio",
    "layers": f"n|depth|{_COUNT}{_SIDE}(hidden)?(layers?|blocks?|blks){_SIDE}",
    "vocabulary": f"{_COUNT}{_SIDE}(vocab|voc|vocabulary)(size|len|length)?"
    "|(n|num)(tokens?|words|classes)|(input|output)dim",
    "max_length": f"{_SIDE}max(imum)?(seq|sequence)?(len|length|positions?|pos|tokens)"
    "|.*max.*(len|length)"
    "|maxpositionembeddings|blocksize|(context|ctx)(len|length|size|window)?|nctx|n(um)?positions?"
    f"|{_SIDE}(seq|sequence)(len|length)",
    "length": f"n|t|l|sz|size|len|length|dim|{_SIDE}(max)?(seq|sequence)?(len|length|size)"
    "|(n|num|max)(positions?|pos|tokens)|blocksize|context(length|size)",
    "pad": f"{_SIDE}pad(ding)?(token)?(id|idx|index|value)?",
    "dropout": "p|.*drop.*",
    "start": f"{_SIDE}(sos|bos|start)(token)?(id|idx|index)?",
    "end": f"{_SIDE}(eos|end)(token)?(id|idx|index)?",
    "switch": "(log|return|store|save|keep|need|output|record|visuali[sz]e)(att.*|weights|scores)"
    "|debug|verbose",
    "bias": "(use|qkv)?bias",
    "eps": "(layernorm|norm|ln)?eps(ilon)?",
    "temperature": "temperature",
    "batch": "b|bs|(max)?batch(size)?",
    "device": "device",
    # Inputs
    "q": "q|query|queries|(input|x)q|qin",
    "k": "k|key|keys|(input|x)k|kin",
    "v": "v|val|value|values|(input|x)v|vin",
    "x": "x|inputs?|hidden(states?)?|(token)?emb(eddings?)?|tensor",
    "memory": "memory|context|kv|xkv|y|source|(enc|encoder)(out|outputs?|hiddenstates)",
    "causal": "(is|use)?causal(mask)?|masked",
    "mask": ".*mask.*|keep|allowed|visible|hide|blocked",
    "gamma": "gamma|g|gain|weight|w|scale|alpha|a|a2",
    "beta": "beta|b|.*bias(es)?|shift|offset|b([0-9qkvo]|in|out)",
    "segments": "(segment|seg|tokentype)s?(ids?|info|labels?)?",
    "positions": "pos|(token)?positions|position(ids)?|inputpos|cacheposition",
    "offset": "start(pos|position|idx)|(pos|position)?offset|pastlen(gth)?",
    "use_cache": "use(kv)?cache",
    "cache": "(past|layer|kv|past(kv|keyvalue))?(caches?|past)|past(kv|keyvalue)s?",
    "cos": ".*cos(ine)?s?(cached?|table|emb)?",
    "sin": "(?!cos).*sine?s?(cached?|table|emb)?",
    "rotation": "freqs?(cis|complex)?|poscis|cossin|angles|(rope|rotary)(pos)?(cache|embs?|freqs)?"
    "|position(al)?embeddings",
    "lengths": f"{_SIDE}(valid|seq)?(lens|lengths)",
    "ids": f"x|idx|seq[sqk]?|batch|sequences?|{_SIDE}s?(token)?(ids|tokens|seq|inputs?)?(batch)?",
    "target": "(tgt|trg|target|dec|decoder)s?(in|inputs?)?(token)?(ids|tokens|seq)?(batch)?"
    "|y|labels",
    # Weights
    **{
        f"w_{letter}": f"(w|weight|to|fc|linear|lin|proj)?({words})(w|weight|proj|projection"
        "|linear|lin|layer|fc|net|matrix)*"
        for letter, words in {
            "q": "qs?|query|queries",
            "k": "ks?|keys?",
            "v": "vs?|values?",
            "o": "o|0|out|output|cproj|proj|fc|dense|concat|final|unifyheads",
        }.items()
    },
}

# What an argument is called for these is never taken for an input or a weight.
NOT_BY_PLACE = ["dropout", "bias", "eps", "device", "switch", "rotary_base", "dtype", "layer"]
NOT_BY_PLACE += ["causal", "mask", "lengths", "rotation", "cos", "sin", "offset"]
NOT_BY_PLACE += ["use_cache", "cache"]


def role_of(name: str, roles: Iterable[str]) -> str | None:
    """The first of `roles` that goes by this name."""
    plain = name.lower().replace("_", "")
    return next((role for role in roles if re.fullmatch(_ROLES[role], plain)), None)


def weight_role(name: str) -> str:
    """The letter of the projection that goes by this dotted name, or "?"."""
    words = [word for word in name.split(".") if not word.isdigit()]
    return (role_of("".join(words[-1:]), ("w_q", "w_k", "w_v", "w_o")) or "?")[-1]
