// Goes to each address in turn, and returns the numbers that a reader would see there.
async ([addresses, measure]) => {
  const main = document.querySelector("main");
  const all = (selector, within = main) => [...within.querySelectorAll(selector)];
  const text = (selector, within = main) => within.querySelector(selector)?.textContent ?? null;
  const seen = [];
  if (addresses.length > 9 && !measure) main.style.display = "none"; // painting is most of a long walk's cost
  for (const address of addresses) {
    if (location.hash !== `#${address}`) {
      location.hash = address;
      await new Promise((done) => addEventListener("hashchange", done, { once: true }));
    }
    while (main.ariaBusy === "true" || main.querySelector("[aria-busy=true]")) {
      await new Promise((done) => setTimeout(done));
    }
    const { scrollHeight = 0, scrollWidth = 0 } = measure ? document.documentElement : {};
    const boxes = measure ? all(".scroll, .formula").map((x) => x.scrollWidth - x.clientWidth) : [];
    seen.push({
      hidden: Math.max(0, scrollHeight - innerHeight, scrollWidth - innerWidth, ...boxes),
      title: text("h1"),
      sentence: text(".sentence"),
      formula: text("math"),
      answer: text(".answer strong"),
      working: text(".working"),
      tables: all("table.numbers").map((table) => ({
        name: table.dataset.sheet,
        head: table.closest("[data-head]")?.dataset.head ?? null,
        rows: all("tbody th", table).map((one) => one.textContent),
        columns: all("thead th:not(.extra)", table).map((one) => one.textContent),
        extras: all("tbody tr", table).map((row) => all(".extra", row).map((x) => x.textContent)),
        cells: all("[data-cell]", table).map((one) => ({
          at: one.dataset.cell.split(",").map(Number),
          text: one.textContent,
          masked: one.classList.contains("masked"),
          coloured: one.hasAttribute("style"),
        })),
      })),
      sum: all(".sum tr").map((row) => ({
        kind: row.className,
        index: Number(row.dataset.index),
        how: text(".how", row),
        value: text(".value", row),
      })),
      lines: all(".line").map((line) => [text(".how", line), text(".value", line)]),
      labels: all(".line").map((line) => text(".label", line)),
    });
  }
  main.style.display = "";
  return JSON.stringify(seen);
}
