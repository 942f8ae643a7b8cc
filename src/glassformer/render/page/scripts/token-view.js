// One token through the layers: where it starts, what it attends to, and how its vector changes.
import { addressOf, adjust, go, here } from "./address.js";
import { MEAN, attentionKinds, attentionSheet, specialToggle } from "./attention.js";
import { legend } from "./colours.js";
import { config, digits, holds, loadAll, page, stackNames } from "./data.js";
import { bar, capital, card, choice, clamp, h, hint, indexIn, range, tokenText } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { depthOf } from "./outline.js";
import { tokenChips } from "./overview.js";
import { numbered, stepSheet } from "./sheet.js";
import { numberTable, withAxes } from "./table.js";

function nearestCard(stack, at) {
  const nearest = page.stacks[stack].nearest?.[at];
  if (!nearest) return null;
  const rows = nearest.map(([token, cosine]) =>
    h("tr", h("th", tokenText(token)), h("td.wide", bar(cosine)), h("td", digits(cosine, 3))),
  );
  return card(
    "Nearest at the embedding",
    h("table.ranking.nearest", h("tbody", rows)),
    hint(
      rows.length
        ? "By cosine, before any context."
        : "This token is a fixed zero vector, so nothing is near it.",
    ),
  );
}

// For each other word, the head that gives it most. A mean over heads would hide these.
async function linksCard(kind, at) {
  const { tokens, special } = page.stacks[kind.keyStack];
  const best = new Map();
  for (const layer of kind.layers) {
    for (const head of range(config.heads)) {
      const sheet = await attentionSheet(kind.nameAt(layer), head);
      sheet.cols.places.forEach((place, col) => {
        const weight = sheet.at(at, col);
        const isOther = !special.includes(place) && (kind.id === "cross" || place !== at);
        if (isOther && weight > (best.get(place)?.weight ?? 0)) {
          best.set(place, { place, weight, layer, head, text: digits(weight, sheet.decimals) });
        }
      });
    }
  }
  const links = [...best.values()].sort((a, b) => b.weight - a.weight).slice(0, 6);
  const rows = links.map(({ place, layer, head, text }) => {
    const href = addressOf({ view: "attention", kind: kind.id, layer, head, query: at });
    return h(
      "tr",
      h("th", tokenText(tokens[place])),
      h("td.name", h("a", `layer ${layer}, head ${head}`, { href })),
      h("td", text),
    );
  });
  return (
    rows.length > 0 &&
    card("Its strongest links to other words", h("table.ranking.strongest", h("tbody", rows)))
  );
}

// One row for each layer: this token's row of that layer's weights
async function attendsCard(kind, at, head) {
  const sheets = await Promise.all(
    kind.layers.map((layer) => attentionSheet(kind.nameAt(layer), head)),
  );
  const sheet = {
    ...sheets[0],
    name: kind.id,
    rows: { name: "layer", size: sheets.length, label: (n) => `${kind.layers[n]}` },
    at: (row, col) => sheets[row].at(at, col),
    masked: (row, col) => sheets[row].masked(at, col),
    extras: sheets[0].extras.map((one) => ({ ...one, at: (row) => sheets[row].extras[0].at(at) })),
  };
  const pick = ({ row }) =>
    go({
      view: "attention",
      kind: kind.id,
      layer: kind.layers[row],
      head,
      query: at,
      special: here.special,
    });
  return card(
    kind.id === "cross" ? "What it attends to in the source" : "What it attends to",
    withAxes(sheet, h(".scroll", numberTable(sheet, { pick }))),
    h(
      ".card-foot",
      hint("Click a layer to see its heads."),
      legend(sheet.scale, sheet.masked(0, sheet.cols.size - 1)),
    ),
  );
}

async function vectorRow(name, label, at) {
  const [sheet, statistics] = await Promise.all([
    stepSheet(name),
    loadAll(["length", "previous", "first"].map((what) => `${name}#${what}`)),
  ]);
  const [length, ...cosines] = statistics.map((one) => one?.values[at]);
  const strip =
    sheet && heatMap({ ...sheet, rows: numbered("", 1), at: (_, col) => sheet.at(at, col) });
  const title = page.shown.includes(name)
    ? h("a", label, { href: addressOf({ view: name, row: at }) })
    : label;
  return h(
    "tr",
    { "data-vector": name },
    h("th", title),
    h("td.strip", strip),
    h("td", digits(length, 2)),
    cosines.map((cosine) =>
      h("td", cosine !== undefined && h(".gauge", bar(cosine), digits(cosine, 2))),
    ),
  );
}

async function vectorCard(stack, at) {
  const stops = [
    [`${stack}.input`, "input"],
    ...range(depthOf(stack)).map((n) => [`${stack}.${n}.feed_forward.output`, `layer ${n}`]),
  ].filter(([name]) => holds(`${name}#length`));
  if (!stops.length) return null;
  const headings = [
    "",
    `its ${config.d_model} numbers`,
    "length",
    "like the one before",
    "like the input",
  ];
  const rows = await Promise.all(stops.map(([name, label]) => vectorRow(name, label, at)));
  return card(
    "How its vector changes",
    h(
      ".scroll",
      h(
        "table.ranking.vectors",
        h(
          "thead",
          h(
            "tr",
            headings.map((text) => h("th", text)),
          ),
        ),
        h("tbody", rows),
      ),
    ),
    hint(
      "Likeness is the cosine: 1 for the same direction, 0 for none in common. Each strip has its layer's own colour scale.",
    ),
  );
}

export async function tokenView() {
  const stack = stackNames.includes(here.stack) ? here.stack : stackNames[0];
  const { tokens, ids } = page.stacks[stack];
  const at = indexIn(here.at, tokens.length);
  const head = indexIn(here.head, config.heads, config.heads > 1 ? MEAN : 0);
  const kinds = attentionKinds.filter((kind) => kind.stack === stack);
  const heads = [[MEAN, "mean"], ...range(config.heads).map((n) => [n, n])];
  const pickers = stackNames.map((one) =>
    h(".token-picker", h("span.name", capital(one)), tokenChips(one, one === stack ? at : null)),
  );
  const title = h(
    "h1",
    "Following ",
    h("mark", tokenText(tokens[at])),
    h("span.size", ` place ${at}, id ${ids[at]}`),
  );
  const picker =
    kinds.length > 0 && config.heads > 1 && choice("Head", heads, head, (n) => adjust({ head: n }));
  const attends = await Promise.all(kinds.map((kind) => attendsCard(kind, at, head)));
  return {
    nodes: [
      pickers,
      h(".controls", title, picker, specialToggle(kinds)),
      h(
        ".journey",
        h(
          ".stacked.narrow",
          nearestCard(stack, at),
          kinds.length > 0 && (await linksCard(kinds.at(-1), at)),
        ),
        h(".stacked", attends, await vectorCard(stack, at)),
      ),
    ],
    advance: (by) => adjust({ stack, at: clamp(at + by, 0, tokens.length - 1) }),
  };
}
