"""Each kind of step in words: its title, its formula as text and as LaTeX, and one sentence."""

from typing import NamedTuple


class Wording(NamedTuple):
    title: str
    formula: str
    latex: str
    sentence: str


_ROTATION = (
    "(a, b) → <gain>(a cos θ − b sin θ, a sin θ + b cos θ), θ = p · <rate>",
    r"(a, b) \to <gain>(a \cos\theta - b \sin\theta,\ a \sin\theta + b \cos\theta), \quad "
    r"\theta = p \cdot <rate>",
)

# `<name>` is filled in by the table, in text or in LaTeX as the place requires.
WORDING = {
    "ids": Wording(
        "Token ids", "ids = tokenize(text)", r"\mathrm{ids} = \mathrm{tokenize}(\mathrm{text})",
        "The text is cut into tokens, and each token is replaced by its number in the vocabulary.",
    ),
    "shifted_ids": Wording(
        "Token ids", "ids = start token, output so far",
        r"\mathrm{ids} = (\mathrm{start}, y_1, \ldots, y_{m-1})",
        "The decoder reads the output shifted right by one, so each row predicts the next token.",
    ),
    "embedding": Wording(
        "Embedding", "X = E[ids]", r"X = E[\mathrm{ids}]",
        "Each id picks its row of the embedding matrix: the token's meaning, without context.",
    ),
    "zero_start_embedding": Wording(
        "Embedding", "X = E[ids]", r"X = E[\mathrm{ids}]",
        "Each id picks its row of the embedding matrix; the start token is a fixed zero vector.",
    ),
    "embedding_scaled": Wording(
        "Scaled embedding", "X · √d_model", r"X \cdot \sqrt{d_{\mathrm{model}}}",
        "Embeddings are small numbers, so they are scaled up to hold their own beside positions.",
    ),
    "sinusoidal": Wording(
        "Position", "PE(p, 2i) = sin(<p> / 10000^(2i/<d>)), cos at 2i+1",
        r"PE_{p,2i} = \sin\frac{<p>}{10000^{2i/<d>}}, \quad "
        r"PE_{p,2i+1} = \cos\frac{<p>}{10000^{2i/<d>}}",
        "Attention cannot see order, so each position gets its own pattern of sines and cosines.",
    ),
    "sinusoidal_halves": Wording(
        "Position", "PE(p, i) = sin(<p> / 10000^(2i/<d>)), cos at d/2+i",
        r"PE_{p,i} = \sin\frac{<p>}{10000^{2i/<d>}}, \quad "
        r"PE_{p,d/2+i} = \cos\frac{<p>}{10000^{2i/<d>}}",
        "Attention cannot see order, so each position gets its own pattern: sines, then cosines.",
    ),
    "learned": Wording(
        "Position", "PE = P[position]", r"PE = P[\mathrm{position}]",
        "Attention cannot see order, so each position picks its own row of a table.",
    ),
    "segment": Wording(
        "Segment", "SE = S[segment]", r"SE = S[\mathrm{segment}]",
        "A learned vector says which text of a pair a token is in. A lone text is all segment 0.",
    ),
    "embedding_sum": Wording(
        "Embedding plus position", "X + <added>", r"X + <added>",
        "After this sum, each row says both which token it is and where it stands.",
    ),
    "segment_sum": Wording(
        "Embedding plus segment", "X + SE", "X + SE",
        "After this sum, each row says both which token it is and which text it is in.",
    ),
    "pixels": Wording(
        "Pixels", "(value / 255 − mean) / deviation",
        r"\frac{\mathrm{value} / 255 - \mathrm{mean}}{\mathrm{deviation}}",
        "The picture is brought to a fixed size. Each pixel has a number for each colour, moved "
        "and scaled to lie around 0.",
    ),
    "patches": Wording(
        "Patches", "X = the pixels of each <size> × <size> square",
        r"X_p = \mathrm{flatten}(\mathrm{patch}_p)",
        "The picture is cut into squares of <size> × <size> pixels, read row by row. Each square's "
        "numbers are laid out in one row, colour after colour.",
    ),
    "patch_embedding": Wording(
        "Patch embedding", "X W_patch + b_patch", r"X W_{\mathrm{patch}} + b_{\mathrm{patch}}",
        "One linear map, the same for every patch, turns its pixels into a vector. From here on, "
        "a patch is treated like a token.",
    ),
    "class_token": Wording(
        "With the class token", "X = [C; X]", r"X = [C;\ X]",
        "A learned vector is put before the patches. It shows no part of the picture, and through "
        "attention it comes to stand for the whole.",
    ),
    "patch_position": Wording(
        "Position", "PE = P[position]", r"PE = P[\mathrm{position}]",
        "Attention cannot see where a patch lies, so each place has its own row of a table.",
    ),
    "patch_sum": Wording(
        "Embedding plus position", "X + PE", "X + PE",
        "After this sum, each row says both what a patch shows and where it lies.",
    ),
    "spectrogram": Wording(
        "Spectrogram", "X = (log₁₀(energy) + 4) / 4",
        r"X = \frac{\log_{10}(\mathrm{energy}) + 4}{4}",
        "The sound is cut into short frames. Each row says how loud one frame is in each band of "
        "frequencies, from low to high.",
    ),
    "frame_windows": Wording(
        "Windows of frames", "X_t = (X[t − 1], X[t], X[t + 1])",
        r"X_t = (X_{t-1},\ X_t,\ X_{t+1})",
        "Each frame is laid beside its two neighbours, band by band. With the linear map that "
        "follows, this is a convolution.",
    ),
    "frame_hidden": Wording(
        "First convolution", "Z = X W_frame + b_frame",
        r"Z = X W_{\mathrm{frame}} + b_{\mathrm{frame}}",
        "One linear map, the same at every moment, looks for short patterns of sound.",
    ),
    "pair_windows": Wording(
        "Windows, every second frame", "X_t = (F[2t − 1], F[2t], F[2t + 1])",
        r"X_t = (F_{2t-1},\ F_{2t},\ F_{2t+1})",
        "Windows are cut again, but only around every second frame, which halves the rows.",
    ),
    "pair_hidden": Wording(
        "Second convolution", "Z = X W_pair + b_pair",
        r"Z = X W_{\mathrm{pair}} + b_{\mathrm{pair}}",
        "A second linear map combines the short patterns into longer ones.",
    ),
    "frame_embedding": Wording(
        "Embedding", "X = <activation>", r"X = <activation>",
        "Each row now describes one moment of the sound. From here on, it is treated like a token.",
    ),
    "frame_sum": Wording(
        "Embedding plus position", "X + PE", "X + PE",
        "After this sum, each row says both what is heard and when.",
    ),
    "layer": Wording(
        "Layer norm", "γ · (x − mean) / √(variance + ε) + β",
        r"\gamma \odot \frac{x - \mu}{\sqrt{\sigma^2 + \varepsilon}} + \beta",
        "Each row is brought to mean 0 and variance 1, then given a learned gain and shift.",
    ),
    "rms": Wording(
        "RMS norm", "γ · x / √(mean(x²) + ε)",
        r"\gamma \odot \frac{x}{\sqrt{\mathrm{mean}(x^2) + \varepsilon}}",
        "Each row is divided by its root mean square, then given a learned gain.",
    ),
    "parallel_norm": Wording(
        "Norm of the layer's input", "<norm>", "<norm>",
        "Here x is what entered the layer: the feed-forward works beside attention, not after it.",
    ),
    "stack_input": Wording(
        "Input of the <stack>", "X", "X",
        "These vectors, one a <token>, enter the first layer.",
    ),
    "open_mask": Wording(
        "Mask", "M = 0, or −∞ at padding",
        r"M_{ij} = 0, \quad \mathrm{or}\ {-\infty}\ \mathrm{at\ padding}",
        "Every token may look at every other; only padding would be hidden.",
    ),
    "media_mask": Wording(
        "Mask", "M = 0", "M_{ij} = 0", "Every <token> may look at every other<silence>.",
    ),
    "causal_mask": Wording(
        "Causal mask", "M[i, j] = 0 if j ≤ i, else −∞",
        r"M_{ij} = 0\ \mathrm{if}\ j \leq i, \quad \mathrm{else}\ {-\infty}",
        "A token may look at itself and at those before it, never at what it has yet to predict.",
    ),
    "open_window": Wording(
        "Sliding-window mask", "M[i, j] = 0 if |i − j| ≤ <reach>, else −∞",
        r"M_{ij} = 0\ \mathrm{if}\ |i - j| \leq <reach>, \quad \mathrm{else}\ {-\infty}",
        "A <token> sees itself and up to <reach> more on either side. What is further off can "
        "reach it only by way of those.<used>",
    ),
    "causal_window": Wording(
        "Sliding-window mask", "M[i, j] = 0 if 0 ≤ i − j ≤ <reach>, else −∞",
        r"M_{ij} = 0\ \mathrm{if}\ 0 \leq i - j \leq <reach>, \quad \mathrm{else}\ {-\infty}",
        "A token sees itself and up to <reach> before it. What is older can reach it only by way "
        "of those.<used>",
    ),
    "input": Wording(
        "Input", "X", "X", "What the step before passed on: one vector for each <token>.",
    ),
    "q": Wording(
        "Queries", "Q = X W_Q<b_Q>", r"Q = X W_Q<b_Q>",
        "In each head, a <token>'s query says what it is looking for.",
    ),
    "k": Wording(
        "Keys", "K = <read> W_K<b_K>", r"K = <read> W_K<b_K>",
        "In each head, <whose> key says what it can be found by.",
    ),
    "v": Wording(
        "Values", "V = <read> W_V<b_V>", r"V = <read> W_V<b_V>",
        "In each head, <whose> value is what it hands to the <tokens> that attend to it.",
    ),
    "grouped_k": Wording(
        "Keys", "K = <read> W_K<b_K>", r"K = <read> W_K<b_K>",
        "In each key-value (kv) head, <whose> key says what it can be found by. A group of "
        "<sharing> heads shares those keys.",
    ),
    "grouped_v": Wording(
        "Values", "V = <read> W_V<b_V>", r"V = <read> W_V<b_V>",
        "In each key-value (kv) head, <whose> value is what it hands on. A group of <sharing> "
        "heads shares those values.",
    ),
    "q_norm": Wording(
        "Normed queries", "<norm>", "<norm>",
        "In each head, a query x is brought to a standard size, which keeps the scores in bounds. "
        "All heads have the same learned gain.",
    ),
    "k_norm": Wording(
        "Normed keys", "<norm>", "<norm>",
        "A key x is brought to a standard size too, and given the keys' own learned gain.",
    ),
    "q_rotated": Wording(
        "Rotated queries", *_ROTATION,
        "Word order enters here. In the query at position p, columns i and i + <pairs> are a "
        "point (a, b), which turns by the angle θ. Pair 0 turns fastest.<notes>",
    ),
    "k_rotated": Wording(
        "Rotated keys", *_ROTATION,
        "Columns i and i + <pairs> of the key at position p turn likewise, so a score depends on "
        "how far apart two tokens are, not on where they stand.<notes>",
    ),
    "grouped_scores": Wording(
        "Scores", "S_h = Q_h K_gᵀ, g = ⌊h / <sharing>⌋",
        r"S_h = Q_h K_g^{\top}, \quad g = \lfloor h / <sharing> \rfloor",
        "Head h matches its own queries with the keys of kv head g, which its group "
        "shares.<prepared>",
    ),
    "scores": Wording(
        "Scores", "S = Q Kᵀ", r"S = Q K^{\top}",
        "The dot product of a query and a key is large where the two match.<prepared>",
    ),
    "scaled": Wording(
        "Scaled scores", "S / √<root>", r"S / \sqrt{<root>}",
        "Dot products grow with the head's width; scaling keeps the softmax from saturating.",
    ),
    "capped": Wording(
        "Capped scores", "cap(S) = <cap> · tanh(S / <cap>)",
        r"\mathrm{cap}(S) = <cap> \cdot \tanh\frac{S}{<cap>}",
        "Small scores hardly change, but none gets beyond ±<cap>, which keeps training steady.",
    ),
    "position_bias": Wording(
        "Position bias", "B[i, j] = R[bucket(j − i)]", r"B_{ij} = R[\mathrm{bucket}(j - i)]",
        "Each head has a learned liking for each distance between a query and a key.",
    ),
    "biased": Wording(
        "Biased scores", "S + B", "S + B", "This sum is the only place where word order enters.",
    ),
    "masked": Wording(
        "Masked scores", "S + M", "S + M",
        "Where the mask is −∞ the weight will be exactly 0; elsewhere nothing changes.",
    ),
    "unmasked": Wording(
        "Masked scores", "S + 0", "S + 0",
        "The decoder may see the whole source. Only padding would be hidden, and there is none.",
    ),
    "unmasked_media": Wording(
        "Masked scores", "S + 0", "S + 0", "The decoder may see the whole <whole><silence>.",
    ),
    "weights": Wording(
        "Attention weights", "A = softmax(<scores>)", r"A = \mathrm{softmax}\left(<scores>\right)",
        "Each row becomes shares that add up to 1: how much that <token> takes from <whom>.",
    ),
    "heads": Wording(
        "Heads", "head = A V", r"\mathrm{head} = A V",
        "Each <token> receives the average of the values, weighted by its attention.",
    ),
    "grouped_heads": Wording(
        "Heads", "head_h = A_h V_g, g = ⌊h / <sharing>⌋",
        r"\mathrm{head}_h = A_h V_g, \quad g = \lfloor h / <sharing> \rfloor",
        "Each <token> receives the average of kv head g's values, weighted by head h's attention.",
    ),
    "concat": Wording(
        "Concatenated heads", "C = Concat(head_0, head_1, …)",
        r"C = \mathrm{Concat}(\mathrm{head}_0, \mathrm{head}_1, \ldots)",
        "The heads' results are laid side by side, in one row for each <token>.",
    ),
    "attention_update": Wording(
        "Attention's update", "U = C W_O<b_O>", r"U = C W_O<b_O>",
        "One matrix mixes what the heads found into a change to each <token>'s vector.",
    ),
    "hidden": Wording(
        "Hidden layer", "Z = X W_1<b_1>", r"Z = X W_1<b_1>",
        "Each <token>, by itself, is tested against a set of learned patterns.",
    ),
    "activated": Wording(
        "Activation", "F = <activation>", r"F = <activation>",
        "Patterns that matched pass and the others are held back, which no matrix alone could do.",
    ),
    "squashed": Wording(
        "Activation", "F = <activation>", r"F = <activation>",
        "Each number is squashed to between −1 and 1, which no matrix alone could do.",
    ),
    "gate": Wording(
        "Gate", "G = X W_gate<b_gate>", r"G = X W_{\mathrm{gate}}<b_gate>",
        "A second projection sets how strongly each hidden unit counts.",
    ),
    "gated": Wording(
        "Gated activation", "F ⊙ G", r"F \odot G", "Each hidden unit is multiplied by its gate.",
    ),
    "feed_forward_update": Wording(
        "Feed-forward's update", "U = <units> W_2<b_2>", r"U = <units> W_2<b_2>",
        "The hidden units are mapped back to the model's width, as a change to each vector.",
    ),
    "lora_base": Wording(
        "<adapted> without the adapter", "base = <x> <W><b>", r"\mathrm{base} = <x> <W><b>",
        "This is what the model's own matrix gives. LoRA's training leaves that matrix as it is.",
    ),
    "lora_down": Wording(
        "<adapted>: adapter, down", "down = <x> <A>", r"\mathrm{down} = <x> <A>",
        "The adapter's first matrix reduces the same input to the width of its rank, <rank>.",
    ),
    "lora_up": Wording(
        "<adapted>: adapter, up", "up = down <B>", r"\mathrm{up} = \mathrm{down} \, <B>",
        "Its second matrix widens that again. It starts as zeros, so that training starts from "
        "the model as it was.",
    ),
    "router_scores": Wording(
        "Router's scores", "R = X W_router", r"R = X W_{\mathrm{router}}",
        "This layer has <experts> feed-forward networks, its experts. A router scores each.",
    ),
    "router_probabilities": Wording(
        "Router's probabilities", "r = softmax(R)", r"r = \mathrm{softmax}(R)",
        "Each <token>'s scores become shares that add up to 1.",
    ),
    "chosen": Wording(
        "Chosen experts", "e = top_<choices>(r)", r"e = \mathrm{top}_{<choices>}(r)",
        "A <token> goes to the best <choices> of the <experts> experts, listed best first. No "
        "other expert works for it.",
    ),
    "chosen_probabilities": Wording(
        "Their probabilities", "s = r[e]", r"s = r[e]",
        "The probability that the router gave to each chosen expert sets how much it counts.",
    ),
    "shares": Wording(
        "Experts' shares", "s / sum(s)", r"\frac{s}{\sum_c s_c}",
        "The chosen experts' shares are scaled up so that they add up to 1 again.",
    ),
    "expert_hidden": Wording(
        "Hidden layer", "Z = X W_1<b_1>", r"Z = X W_1<b_1>",
        "Once for each of its choices, a <token> is tested against that expert's own patterns. So "
        "each row may use another matrix.",
    ),
    "expert_gate": Wording(
        "Gate", "G = X W_gate<b_gate>", r"G = X W_{\mathrm{gate}}<b_gate>",
        "The same expert's second projection sets how strongly each hidden unit counts.",
    ),
    "expert_feed_forward_update": Wording(
        "Experts' outputs", "O = <units> W_2<b_2>", r"O = <units> W_2<b_2>",
        "Each chosen expert maps its hidden units back to the model's width.",
    ),
    "experts_update": Wording(
        "Experts' update", "U = s_0 O_0 + s_1 O_1 + …", r"U = \sum_c s_c O_c",
        "The chosen experts' outputs are added up, each times its share.",
    ),
    "update_norm": Wording(
        "Normed update", "<norm>", "<norm>",
        "The update x is normed too, so that no sublayer can drown what a <token> already holds.",
    ),
    "update_scaled": Wording(
        "Scaled update", "U ⊙ λ", r"U \odot \lambda",
        "Each column of the update is multiplied by a learned number: how much it counts.",
    ),
    "sum": Wording(
        "Residual sum", "X + U", "X + U",
        "The update is added to the input, so what a <token> already holds is kept.",
    ),
    "parallel_sum": Wording(
        "Residual sum", "X + U", "X + U",
        "X already holds attention's update, so this is the layer's input plus all its updates.",
    ),
    "output": Wording("Output", "X", "X", "This is what the sublayer passes on."),
    "stack_output": Wording(
        "Output of the <stack>", "H", "H",
        "Each vector now reflects all that its <token> could see.",
    ),
    "pooled": Wording(
        "Pooled vector", "H = H[<end> token]", r"H = H[\mathrm{<end>\ token}]",
        "The <keeper> keeps one vector to stand for the whole <whole>: that of the <end> token.",
    ),
    "pooled_mean": Wording(
        "Pooled vector", "H = mean of the rows of H", r"H = \frac{1}{n} \sum_t H_t",
        "The average of the <tokens>' vectors stands for the whole <whole>.",
    ),
    "pooled_max": Wording(
        "Pooled vector", "H = maximum of the rows of H", r"H = \max_t H_t",
        "In each column, the largest of the <tokens>' numbers stands for the whole <whole>.",
    ),
    "pooled_first_and_mean": Wording(
        "Pooled vector", "H = Concat(H_0, mean of the other rows)",
        r"H = \mathrm{Concat}\left(H_0,\ \frac{1}{n} \sum_{t=1}^{n} H_t\right)",
        "The class token's vector and the average of the patches' stand for the whole picture.",
    ),
    "unit": Wording(
        "Unit vector", "H / length(H)", r"\frac{H}{\sqrt{\sum_j H_j^2}}",
        "With a length of 1, the dot product of two such vectors is the cosine of their angle.",
    ),
    "span_scores": Wording(
        "Logits", "logits = H W_out<b_out>", r"\mathrm{logits} = H W_{\mathrm{out}}<b_out>",
        "Each token gets a score for starting the answer, and one for ending it. The answer is "
        "the span whose two scores add up to the most.",
    ),
    "capped_logits": Wording(
        "Capped logits", "<cap> · tanh(logits / <cap>)",
        r"<cap> \cdot \tanh\frac{\mathrm{logits}}{<cap>}",
        "Small logits hardly change, but none gets beyond ±<cap>. Their order stays the same.",
    ),
    "head_hidden": Wording(
        "Output transform", "Z = H W_hidden + b_hidden",
        r"Z = H W_{\mathrm{hidden}} + b_{\mathrm{hidden}}",
        "One more dense layer turns <vectors> into a guess at a <guessed>.",
    ),
    "head_scaled": Wording(
        "Scaled output", "H / √d_model", r"H / \sqrt{d_{\mathrm{model}}}",
        "The vectors are scaled down to suit the embedding matrix, which is used again next.",
    ),
    "logits": Wording(
        "Logits", "logits = H <W_out><b_out>", r"\mathrm{logits} = H <W_out><b_out>",
        "Every token of the vocabulary gets a score for <predicted>.",
    ),
    "probabilities": Wording(
        "Probabilities", "p = softmax(logits)", r"p = \mathrm{softmax}(\mathrm{logits})",
        "Each row's scores become probabilities of <predicted>.",
    ),
    "label_logits": Wording(
        "Logits", "logits = H W_out<b_out>", r"\mathrm{logits} = H W_{\mathrm{out}}<b_out>",
        "Every label gets a score for fitting <labelled>.",
    ),
    "label_scores": Wording(
        "Logits", "logits = H W_out<b_out>", r"\mathrm{logits} = H W_{\mathrm{out}}<b_out>",
        "This is the model's answer for <labelled>: a score for each label, not a probability.",
    ),
    "label_probabilities": Wording(
        "Probabilities", "p = softmax(logits)", r"p = \mathrm{softmax}(\mathrm{logits})",
        "For <labelled>, the labels' scores become probabilities that add up to 1.",
    ),
    "sigmoid_probabilities": Wording(
        "Probabilities", "p = 1 / (1 + exp(−logits))", r"p = \frac{1}{1 + e^{-\mathrm{logits}}}",
        "For <labelled>, each label gets a probability of its own, so several can hold at once.",
    ),
}  # fmt: skip

# By Config.encoder_input: what is read, and what one row and several are called
WHOLE = {"tokens": "text", "image": "picture", "audio": "sound"}
ROWS = {"tokens": ("token", "tokens"), "image": ("patch", "patches"), "audio": ("frame", "frames")}

LETTERS = {"gamma": "γ", "beta": "β", "lambda": "λ"}  # how these parameters are printed

# As text and as LaTeX
ACTIVATIONS = {
    "relu": ("max(0, Z)", r"\max(0, Z)"),
    "gelu": ("GELU(Z)", r"\mathrm{GELU}(Z)"),
    "gelu_tanh": ("GELU(Z), by its tanh form", r"\mathrm{GELU}_{\tanh}(Z)"),
    "swish": ("Z · sigmoid(Z)", r"Z \odot \mathrm{sigmoid}(Z)"),
    "tanh": ("tanh(Z)", r"\tanh(Z)"),
    "sigmoid": ("sigmoid(Z)", r"\mathrm{sigmoid}(Z)"),
}
