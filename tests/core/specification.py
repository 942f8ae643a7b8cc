"""The paper's encoder–decoder in NumPy, one sentence and one head at a time, as an oracle."""

import numpy as np


def positional_encoding(length, d):
    table = np.zeros((length, d))
    for p in range(length):
        for column in range(d):
            angle = p / 10000 ** (2 * (column // 2) / d)
            table[p, column] = np.cos(angle) if column % 2 else np.sin(angle)
    return table


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def logits(state, config, source, target):
    """`state` is the module's state dict, as arrays."""

    def matrix(name):
        return state[f"{name}.weight"].T

    def add_and_norm(at, x, update):
        z = x + update
        deviation = z - z.mean(axis=1, keepdims=True)
        normal = deviation / np.sqrt((deviation**2).mean(axis=1, keepdims=True) + 1e-5)
        return normal * state[f"{at}.norm.weight"] + state[f"{at}.norm.bias"]

    def attention(at, x, memory, mask=0.0):
        w_q, w_k, w_v = (np.hsplit(matrix(f"{at}.sublayer.w_{n}"), config.heads) for n in "qkv")
        heads = []
        for i in range(config.heads):
            q, k, v = x @ w_q[i], memory @ w_k[i], memory @ w_v[i]
            heads.append(softmax(q @ k.T / np.sqrt(q.shape[1]) + mask) @ v)
        return add_and_norm(at, x, np.hstack(heads) @ matrix(f"{at}.sublayer.w_o"))

    def feed_forward(at, x):
        one, two = f"{at}.sublayer.w_1", f"{at}.sublayer.w_2"
        hidden = np.maximum(0, x @ matrix(one) + state[f"{one}.bias"])
        return add_and_norm(at, x, hidden @ matrix(two) + state[f"{two}.bias"])

    def embed(table, ids):
        return table[ids] * np.sqrt(config.d_model) + positional_encoding(len(ids), config.d_model)

    s = embed(state["encoder_embedder.tokens.weight"], source)
    for layer in range(config.encoder_layers):
        s = attention(f"encoder.layers.{layer}.self_attention", s, s)
        s = feed_forward(f"encoder.layers.{layer}.feed_forward", s)

    target_table = state["decoder_embedder.tokens.weight"]
    y = embed(target_table, target)
    causal = np.where(np.tri(len(target), dtype=bool), 0.0, -np.inf)
    for layer in range(config.decoder_layers):
        y = attention(f"decoder.layers.{layer}.self_attention", y, y, causal)
        y = attention(f"decoder.layers.{layer}.cross_attention", y, s)
        y = feed_forward(f"decoder.layers.{layer}.feed_forward", y)
    w_out = target_table.T if config.tie_output else matrix("output_head.w_out")
    return y @ w_out + state["output_head.w_out.bias"]
