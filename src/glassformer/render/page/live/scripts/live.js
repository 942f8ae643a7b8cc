// A live page: the playground, with a worker in place of its server.
import { element, fill, h } from "page/dom.js";
import { moreView } from "page/more-view.js";
import { showPlayground } from "page/playground.js";
import { answerWith, ask, Refusal } from "page/server.js";
import { startTour } from "page/tour.js";
import { weightsView } from "page/weights-view.js";

/** All of the worker's first script. A worker has no import map, so it links the modules itself. */
function bootstrap() {
  self.onmessage = async ({ data: { imports, pieces } }) => {
    /** @type {Record<string, string>} */
    const urls = {};
    /** @param {string} name @returns {string} */
    function link(name) {
      if (urls[name]) return urls[name];
      const bytes = Uint8Array.from(atob(imports[name].split(",")[1]), (one) => one.charCodeAt(0));
      const source = new TextDecoder().decode(bytes);
      const linked = source.replace(/from "(page\/.+?)"/g, (_, other) => `from "${link(other)}"`);
      urls[name] = URL.createObjectURL(new Blob([linked], { type: "text/javascript" }));
      return urls[name];
    }
    import(link("page/worker.js")).then(({ serve }) => serve(pieces), reportError);
  };
}

/** @param {string[][]} pieces @returns {Answerer} */
function startWorker(pieces) {
  const worker = new Worker(
    URL.createObjectURL(new Blob([`(${bootstrap})()`], { type: "text/javascript" })),
  );
  const { imports } = JSON.parse(element("script[type=importmap]").textContent);
  const [progress, count] = [element("#loading progress"), pieces.length];
  worker.postMessage({ imports, pieces: pieces.splice(0) });
  /** @type {Map<number, (reply: {answer?: unknown, error?: string}) => void>} */
  const waiting = new Map();
  const listening = new Promise((done, fail) => {
    worker.onerror = ({ message }) =>
      fail(new Refusal(`This page needs a browser of 2024 or later. (${message})`));
    worker.onmessage = ({ data }) => {
      if (data.listening) done(null);
      if (data.unpacked) progress.setAttribute("value", count + data.unpacked);
      waiting.get(data.id)?.(data);
      waiting.delete(data.id);
    };
  });
  let asked = 0;
  return async (route, request) => {
    await listening;
    const id = ++asked;
    worker.postMessage({ id, route, request });
    const { answer, error } = await new Promise((done) => waiting.set(id, done));
    if (error) throw new Refusal(error);
    return answer;
  };
}

/** @param {string[][]} pieces of the model's files, as the page has read them @param {number} expected */
export async function showLive(pieces, expected) {
  try {
    if (pieces.length < expected) {
      throw new Refusal("Some of this page's files are missing. Keep its whole folder together.");
    }
    answerWith(startWorker(pieces));
    startTour((await ask("about")).models[0]);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    fill(element("#loading"), h("h1", "The model cannot start"), h("p", error.message));
    return;
  }
  element("#loading").remove();
  document.body.classList.remove("loading");
  showPlayground((trace) => [
    { id: "weights", title: "Weights", build: () => weightsView(trace) },
    { id: "more", title: "More", build: () => moreView(trace) },
  ]);
}
