// Draws a view whenever the address changes, and takes the keys.
import { followAddress, here } from "page/address.js";
import { systemDark, theme } from "page/colours.js";
import { element, fill, keepingFocus } from "page/dom.js";
import { keepingSteady } from "page/steady.js";

/** @type {Record<string, number>} */
const ALONG = { ArrowLeft: -1, ArrowRight: 1 };
/** @type {Record<string, number>} */
const DOWN = { ArrowUp: -1, ArrowDown: 1 };
/** What a presenter's remote sends. @type {Record<string, number>} */
const CLICKER = { PageUp: -1, PageDown: 1 };
const THEME = "glassformer theme";

/** @param {(view: string) => boolean} isStep @param {() => Promise<View>} latestView */
function takeKeys(isStep, latestView) {
  // Keys wait their turn, so that none is lost while a view is being unpacked.
  /** @type {Promise<unknown>} */
  let pressed = Promise.resolve();
  /** @param {Event} event @param {(view: View) => unknown} act */
  function withView(event, act) {
    event.preventDefault();
    pressed = Promise.allSettled([pressed]).then(async () => act(await latestView()));
  }

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const typing =
      target instanceof Element && target.matches("input:not([type=checkbox]), textarea");
    if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey || typing) return;
    const inStep = isStep(here.view) || here.view === "training";
    if (event.shiftKey && inStep && (key in ALONG || key in DOWN)) {
      withView(event, (view) => view.move?.(key));
    } else if (
      key in ALONG ||
      (key in CLICKER && (inStep || /^(overview|backward)?$/.test(here.view)))
    ) {
      withView(event, (view) => view.advance?.(ALONG[key] ?? CLICKER[key]));
    } else if (key in DOWN && here.view === "attention") {
      withView(event, (view) => view.descend?.(DOWN[key]));
    }
  });
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch (error) {
    // A notebook's frame has none.
    if (!(error instanceof DOMException)) throw error;
  }
}

/** @param {() => unknown} draw */
function followTheme(draw) {
  const { dataset } = document.documentElement;
  withStorage((storage) => {
    const kept = storage.getItem(THEME);
    if (kept === "light" || kept === "dark") dataset.theme = kept;
  });
  element("#theme").addEventListener("click", () => {
    dataset.theme = theme() === "dark" ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME, theme()));
    draw();
  });
  systemDark.addEventListener("change", draw);
}

/** @param {() => Promise<View>} build @param {(view: string) => boolean} isStep */
export function keepDrawn(build, isStep) {
  const stage = element("#view");
  /** @type {Promise<View>} */
  let drawing;
  /** @type {View | undefined} */
  let drawn;
  let drawnName = here.view;
  // A view is measured as soon as it is placed. A browser that refuses fonts still gets its views.
  const font = Promise.allSettled([...document.fonts].map((one) => one.load()));

  /** To the selected cell or head, or else to the view's start */
  function focusOnView() {
    const chosen = stage.querySelector("[aria-selected], .tile:not([tabindex='-1'])");
    (chosen instanceof HTMLElement ? chosen : stage).focus();
  }

  async function draw() {
    const asked = here.view;
    stage.setAttribute("aria-busy", "true");
    const mine = build();
    drawing = mine;
    const [view] = await Promise.all([mine, font]);
    if (mine !== drawing) return;
    const hadFocus = document.activeElement !== document.body;
    keepingSteady(() => {
      keepingFocus(() => {
        for (const [selector, parts] of Object.entries(view.around ?? {})) {
          fill(element(selector), parts);
        }
        if (!view.stays) fill(stage, view.nodes);
      });
      if (hadFocus && document.activeElement === document.body)
        stage.focus({ preventScroll: true });
      view.placed?.();
    }, asked === drawnName);
    [drawn, drawnName] = [view, asked];
    stage.setAttribute("aria-busy", "false");
    document.dispatchEvent(new Event("drawn"));
  }

  takeKeys(isStep, () => drawing);
  followTheme(draw);
  for (const one of document.querySelectorAll(".skip")) one.addEventListener("click", focusOnView);
  addEventListener("resize", () => drawn?.placed?.());
  followAddress(draw);
}
