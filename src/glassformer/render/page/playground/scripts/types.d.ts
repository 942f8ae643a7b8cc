// What api/playground and server/playground.py send and take. Only the type check reads this file.

type Answerer = (route: string, request: object) => ReturnType<Response["json"]>;

/** What a page adds to Explore: tabs after the others */
type MoreTabs = (trace: LiveTrace) => Tab[];

interface Served {
  /** The routes and the modes that a live page lacks */
  lacks?: string[];
  models: Model[];
  trained: Trained[];
  /** Why the trained models cannot be listed */
  trouble: string | null;
  toys: [name: string, title: string, source: string, target: string][];
  suffixes: string[];
  mostBytes: number;
  mostMediaBytes: number;
}

interface Model {
  name: string;
  kind: "translation" | "language" | "labels" | "vectors" | "answers" | "image" | "audio";
  chat: boolean;
  hasLoss: boolean;
  examples: string[];
  /** In which the examples have their answers, for a model that finds them */
  context: string | null;
  /** The most that a model of sound hears */
  seconds: number | null;
  /** Codes and names: of the sources, and of the targets */
  languages: string[][][];
  pair: string[] | null;
  /** A live page's worked example */
  isExample?: boolean;
}

type Change = [step: string, place: number[], value: number];

/** All that decides a pass */
interface TraceRequest {
  model: string;
  languages?: string[];
  text: string;
  context?: string;
  /** The token of an uploaded picture or sound */
  file?: string;
  chat: boolean;
  /** In a worked example: what the decoder reads, and the right answers */
  target?: string;
  labels?: string;
  /** On a live page, a weight may stand in place of a step. */
  changes: Change[];
}

interface LiveDescription extends ExploredDescription {
  held: string[];
  /** For each kind of attention, the words of its queries and of its keys */
  words: Record<string, string[][]>;
}

type LiveTrace = Trace & {
  about: LiveDescription;
  request: TraceRequest;
  model: Model;
  editor: import("page/editor.js").TraceEditor;
};
type Arrays = Record<string, { shape: number[]; decimals: number; width: number; blob: string }>;

/** With the keys that `--json` prints */
interface Answer {
  explanation: Explanation;
  warnings: string[];
}

interface Ranking extends Answer {
  query: { positions: number[] };
  heads: Head[];
}

interface NextToken {
  text: string;
  written: { id: number; token: string }[];
  ended: boolean;
  candidates: (Candidate & { chance: number })[];
  kept: number;
  drawn: number;
  warnings: string[];
}

/** Ranges count code points. */
interface Passage {
  source: string;
  text: string;
  doubts: { range: number[]; confidence: number; problems: string[] }[];
  links: number[][][];
}

/** Of the best step, whose model is the one that is kept */
type Score = { step: number } & ({ chrf: number } | { accuracy: number });

interface Trained {
  name: string;
  title: string;
  folder: string;
  time: number;
  learning: boolean;
  score: Score | null;
  model: Model | null;
  trouble: string | null;
}

interface Progress {
  name: string;
  title: string;
  state: "running" | "stopping" | "finished" | "stopped" | "cancelled" | "failed";
  share: number;
  score: Score | null;
  watched: import("page/watch.js").Run | null;
  messages: string[];
}
