// Which token went to which expert, in every layer that has experts.
import { addressOf, adjust, here } from "page/address.js";
import { legend, shading, shareScale } from "page/colours.js";
import { digits } from "page/digits.js";
import { bar, card, choice, clamp, counted, h, hint, range, tokenText } from "page/dom.js";
import { plainTable } from "page/table.js";

/** The routers whose choices and shares the page holds. @param {Trace} trace @returns {Router[]} */
export function routersOf(trace) {
  return trace.table.find({ operation: "blend" }).flatMap((blend) => {
    const [chosen, shares] = [trace.table.beside(blend, "chosen")?.name ?? "", blend.operands[0]];
    const { stack, layer } = blend;
    return trace.holds(chosen) && trace.holds(shares)
      ? { stack, layer: Number(layer), chosen, shares }
      : [];
  });
}

/** For each token, its experts in the order of choice. @param {Trace} trace @param {Router} router */
async function routesOf(trace, router) {
  const [chosen, { shape, values, decimals }] = await Promise.all(
    [router.chosen, router.shares].map((name) => trace.numbers(name)),
  );
  const routes = range(shape[0]).map((row) =>
    range(shape[1], row * shape[1]).map((at) => ({ expert: chosen.values[at], share: values[at] })),
  );
  return { routes, decimals };
}

/** Tokens by experts, and under them each expert's load. @param {Trace} trace @param {Router} router */
async function layerTable(trace, router) {
  const { routes, decimals } = await routesOf(trace, router);
  const [experts, scale] = [range(trace.config.experts), shareScale(2)];
  const rows = routes.map((route, row) => [
    tokenText(trace.stacks[router.stack].tokens[row]),
    ...experts.map((expert) => {
      const col = route.findIndex((one) => one.expert === expert);
      if (col < 0) return null;
      const href = trace.shows(router.shares) && addressOf({ view: router.shares, row, col });
      const { share } = route[col];
      return h("a.share", digits(share, decimals), { href, style: shading(scale, share) });
    }),
  ]);
  const loads = experts.map((n) => routes.flat().filter(({ expert }) => expert === n).length);
  const load = loads.map((count) => h(".load", count, bar(count / Math.max(...loads))));
  const even = Number((routes.flat().length / experts.length).toFixed(1));
  return [
    plainTable(".routing", ["expert", ...experts], [[h("b", "load"), ...load], ...rows]),
    h(
      ".card-foot",
      hint(
        "A number is the share that the expert's output gets. Click it for its arithmetic. ",
        `An expert's load is how many tokens it got: ${even} each would be even.`,
      ),
      legend(scale, false),
    ),
  ];
}

/** Tokens by layers. @param {Trace} trace @param {Router[]} routers of one stack */
async function everyLayer(trace, routers) {
  const layers = await Promise.all(routers.map((router) => routesOf(trace, router)));
  const rows = layers[0].routes.map((_, row) => [
    tokenText(trace.stacks[routers[0].stack].tokens[row]),
    ...layers.map(({ routes, decimals }) =>
      routes[row].map(({ expert, share }) =>
        h("span.expert", expert, {
          style: `--hue:${(expert * 137.5) % 360}`,
          title: `Expert ${expert}: ${digits(share, decimals)}`,
        }),
      ),
    ),
  ]);
  const headings = routers.map(({ layer }) =>
    h("button.link", layer, { type: "button", onclick: () => adjust({ layer }) }),
  );
  return plainTable(".routes", ["layer", ...headings], rows);
}

/** @param {Trace} trace @param {Router[]} all @returns {Promise<View>} */
export async function expertsView(trace, all) {
  const stacks = trace.stackNames.filter((name) => all.some((one) => one.stack === name));
  const stack = stacks.find((name) => name === here.stack) ?? stacks[0];
  const routers = all.filter((one) => one.stack === stack);
  const router = routers.find(({ layer }) => `${layer}` === here.layer) ?? routers[0];
  const { experts, experts_per_token: choices } = trace.config;
  const [stackOptions, layers] = [stacks.map((n) => [n, n]), routers.map(({ layer: n }) => [n, n])];
  return {
    nodes: [
      h("h1", "Which token went to which expert"),
      h(
        "p",
        `An expert is a feed-forward network. In each of these layers, a router sends every token `,
        `to ${choices} of ${counted(experts, "expert")}, and their outputs are added up by share.`,
      ),
      h(
        ".controls",
        stacks.length > 1 && choice("Stack", stackOptions, stack, (to) => adjust({ stack: to })),
        choice("Layer", layers, router.layer, (layer) => adjust({ layer })),
      ),
      h(
        ".experts",
        card(`Layer ${router.layer}`, await layerTable(trace, router)),
        card(
          "Every layer",
          await everyLayer(trace, routers),
          hint("Each token's experts, the first choice first. Every layer has experts of its own."),
        ),
      ),
    ],
    advance: (by) =>
      adjust({ layer: routers[clamp(routers.indexOf(router) + by, 0, routers.length - 1)].layer }),
  };
}
