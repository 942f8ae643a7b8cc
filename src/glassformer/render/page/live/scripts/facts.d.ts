// What facts.py writes, and what the worker's scripts pass around. Only the type check reads this file.

interface Facts {
  model: Model;
  /** Of a sample pass. What depends on the text is replaced for each other pass. */
  about: Description;
  lens: { title: string; summary: string; section: { title: string; note: string } };
  mostTokens: number;
  /** For each stack with relative positions, at `mostTokens` rows */
  buckets: Record<string, number[]>;
  /** Of the first stack and, if it has another, of the last */
  tokenizers: TokenizerFacts[];
  /** By the graph's name for each, in torch's orientation */
  weights: Record<string, { dims: number[]; type: string }>;
  /** By the name that the equations use */
  parameters: Record<string, { weight: string; transposed: boolean }>;
  /** A model has these two */
  reading: ReadingFacts;
  decoding: Decoding;
  /** And a worked example this. `ids` are its last stack's. */
  example?: { target: string | null; labels: string[]; ids: number[] };
}

interface TokenizerFacts {
  kind: string;
  /** One for each row of the model's table, which may have more rows than the tokenizer's `size` */
  labels: string[];
  size: number;
  markers: number[];
  unknown: number | null;
  tidy: boolean;
  /** One of these two: a tokenizer.json, or a plain list */
  pipeline?: object;
  pieces?: string[];
}

interface ReadingFacts {
  /** The markers around a text, and between a question and its context */
  before: number[];
  between: number[];
  after: number[];
  prefix: string;
  tasks: string[];
  prose: boolean;
  knownWords: string[];
  longestAnswer: number;
  chat: [before: string, after: string] | null;
}

/** As in checkpoints/checkpoint.py */
interface Decoding {
  start_id: number | null;
  end_ids: number[];
  first_id: number | null;
  end_at_limit: boolean;
  banned_ids: number[];
  banned_first_ids: number[];
  banned_sequences: number[][];
  no_repeat_ngram: number;
  repetition_penalty: number;
  min_tokens: number;
  max_tokens: number | null;
  min_length: number;
  max_length: number | null;
  spare_tokens: number;
}

/** With no batch axis, and every digit */
interface Tensor {
  shape: number[];
  values: Float32Array | Float64Array;
}

type Tensors = Record<string, Tensor>;

/** What the stacks read */
interface Inputs {
  ids: Record<string, number[]>;
  segments?: number[];
}

interface ModelInput extends Inputs {
  /** For each row of the logits, the token that follows or that is right */
  labels?: number[];
  /** The rows in which to look for an answer */
  context?: number[];
  warnings: string[];
}

/** The little that is used of ONNX Runtime Web and of Tokenizers.js */
interface Runtime {
  env: { logLevel: string; wasm: { wasmBinary: Uint8Array; numThreads: number } };
  Tensor: new (type: string, data: ArrayBufferView, dims: number[]) => object;
  InferenceSession: { create(graph: Uint8Array, options: object): Promise<Session> };
}

interface Session {
  inputNames: string[];
  run(
    feeds: object,
    names: string[],
  ): Promise<Record<string, { dims: number[]; data: Tensor["values"] | BigInt64Array }>>;
  release(): Promise<void>;
}

interface Pipeline {
  encode(text: string): { ids: number[] };
  decode(ids: number[]): string;
}

type PipelineClass = new (json: object, options: object) => Pipeline;

/** What a live page adds */
interface Model {
  /** Whom the weights' licence asks to name */
  credit?: string;
}

interface Config {
  zero_start_id: number | null;
}

interface LiveDescription {
  /** Whether a weight can be changed. That takes a second copy of the model. */
  canChangeWeights?: boolean;
  /** Of a worked example: what its decoder reads, and the right answers */
  given?: { target: string | null; labels: string | null };
}
