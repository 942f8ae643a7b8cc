// What server/playground.py sends and takes. Only the type check reads this file.

interface Served {
  models: Model[];
  trained: Trained[];
  /** Why the trained models cannot be listed */
  trouble: string | null;
  toys: [name: string, title: string, source: string, target: string][];
  suffixes: string[];
  mostBytes: number;
}

interface Model {
  name: string;
  kind: "translation" | "language" | "labels" | "vectors";
  chat: boolean;
  examples: string[];
  /** Codes and names: of the sources, and of the targets */
  languages: string[][][];
  pair: string[] | null;
}

type Change = [step: string, place: number[], value: number];

/** All that decides a pass */
interface TraceRequest {
  model: string;
  languages?: string[];
  text: string;
  chat: boolean;
  changes: Change[];
}

type NamedWord = [name: string, positions: number[]];
type Outcome = Pick<Description, "output" | "predictions">;

interface LiveDescription extends Description {
  held: string[];
  warnings: string[];
  /** For each kind of attention, the words of its queries and of its keys */
  words: Record<string, NamedWord[][]>;
  /** Without the changes. `chances` are of its output, before them and under them. */
  original: (Outcome & { chances: (number | null)[] }) | null;
}

type LiveTrace = Trace & { about: LiveDescription; request: TraceRequest; model: Model };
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
type Score = { step: number; chrf: number };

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
