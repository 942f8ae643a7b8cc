// A worked example is for a projector, where nobody scrolls: its step shrinks until it fits.
import { reveal } from "page/dom.js";

const SIZES = [1, 0.94, 0.88, 0.82, 0.76, 0.7];
const LEAST_WIDTH = 901; // a narrower screen has one column, and scrolls

/** @param {Element} card */
const fitsAcross = (card) =>
  [...card.querySelectorAll(".scroll")].every((one) => one.scrollWidth <= one.clientWidth);

/** @param {Element} card */
function fits(card) {
  const margin = Number.parseFloat(getComputedStyle(card.closest("main") ?? card).paddingBottom);
  return card.getBoundingClientRect().bottom + scrollY + margin <= innerHeight && fitsAcross(card);
}

/**
 * At each size it tries the operands over the result, and then beside it. If nothing fits, they go
 * under it, and the card is `data-tall`.
 * @param {HTMLElement} body
 */
export function fitToScreen(body) {
  const looks = SIZES.flatMap((size) => [false, true].map((beside) => ({ size, beside })));
  const top = scrollY; // which a smaller look would lose
  for (const card of body.querySelectorAll(".card")) {
    /** @param {number} size */
    const wear = (size, beside = false, tall = false) => {
      card.setAttribute("style", `--fit:${size}`);
      card.toggleAttribute("data-beside", beside);
      card.toggleAttribute("data-tall", tall);
      return card;
    };
    if (innerWidth < LEAST_WIDTH) wear(1, false, true);
    else if (!looks.some(({ size, beside }) => fits(wear(size, beside)))) {
      SIZES.some((size) => fitsAcross(wear(size, false, true)));
    }
  }
  scrollTo(scrollX, top);
}

/** Scrolls each table to the chosen cell, or to what that reads. @param {HTMLElement} body */
export function revealCells(body) {
  for (const box of body.querySelectorAll(".scroll")) {
    reveal(box, box.querySelector("[aria-selected], [data-used]"));
  }
}
