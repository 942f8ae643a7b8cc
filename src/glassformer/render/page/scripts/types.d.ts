// The shapes that the scripts pass around. Only the type check reads this file.

type Trace = import("page/trace.js").Trace;
type Picture = import("page/picture.js").Picture;
type StackName = "encoder" | "decoder";
type SublayerKind = "self_attention" | "cross_attention" | "feed_forward";

/** Where a trace comes from. Views know no more of it than this. */
interface Source {
  describe(): Promise<Description>;
  holds(name: string): boolean;
  /** A step, a parameter, or what is derived from one (`step#what`) */
  numbers(name: string): Promise<Numbers>;
  labels(name: string): Promise<string[]>;
}

interface Numbers {
  /** A saved page may hold only a step's first rows. */
  shape: number[];
  decimals: number;
  values: Float64Array;
  /** If only the weights behind each cell's largest terms are held: how many terms */
  terms?: number;
  /** With `terms`: for each column of each matrix, a map from row to weight */
  columns?: Map<number, number>[];
}

// What description.py writes

interface Description {
  title: string;
  model: string;
  text: string;
  output: string | null;
  ownOutput: boolean;
  /** Of the `explain` command that made the page, quoted for a shell. Python leaves it empty. */
  arguments: string;
  /** From a server: the shapes of the parameters that come a row or a column at a time */
  large?: Record<string, number[]>;
  config: Config;
  parameterCount: number;
  stacks: Record<string, Stack>;
  steps: Step[];
  parameters: Parameter[];
  sublayers: Sublayer[];
  formulas: string[];
  shown: string[];
  /** The answers that come with the trace, each held as `view#name` */
  views: string[];
  /** By a step's `variant` */
  operations: Record<string, Case[]>;
  mostTerms: number;
  /** A classifier's */
  labels: string[];
  predictions: Predictions | null;
  /** Of a model that finds the answer to a question in its context */
  answer: { text: string; tokens: number[] } | null;
  picture?: PictureFacts;
  sound?: SoundFacts;
  lesson: Lesson | null;
  backward?: Backward | null;
  /** From a server: whether it can go backward, once it is asked to */
  hasLoss?: boolean;
  notice: string;
  screen?: SavedScreen;
  /** By step, where only its first rows have their operands on the page: how many */
  workedRows?: Record<string, number>;
}

/** What the playground showed when it saved the page */
interface SavedScreen {
  place: Place;
  changes: string[];
  silenced: [step: string, head: number][];
  /** The names of the first model and of the one beside it */
  models: string[];
}

interface Outcome extends Pick<Description, "output" | "predictions"> {
  /** The probability of the whole output */
  chance: number | null;
  /** A bare encoder's, for the whole input */
  vector: number[] | null;
  /** The context before the answer, the answer, and the rest */
  marked: string[] | null;
}

/** Of a pass in the playground, or on a page that it saved */
interface ExploredDescription extends Description, Outcome {
  warnings: string[];
  /** Without the changes. `changedChance` is that of its output under them. */
  original: (Outcome & { changedChance: number | null }) | null;
}

type ExploredTrace = Trace & { about: ExploredDescription };

/** The arrays are `step#picture` and `step#rollout`. */
interface PictureFacts {
  step: string;
  across: number;
}

/** The arrays are `step#sound`, `#heard`, `#alignment` and `#stretches`, which each layer has too. */
interface SoundFacts {
  step: string;
  /** Samples in a second */
  rate: number;
  /** Seconds from one frame to the next */
  spacing: number;
  /** How many frames hold the sound. The rest pad it. */
  heard: number;
  /** The middle of each band */
  hertz: number[];
  /** The layers and heads that the model names as following the sound, if any */
  heads: number[][];
  /** With the decoder's rows that predict each */
  words: { text: string; rows: number[] }[];
}

/** The names of a layer's chosen experts and of their shares */
interface Router {
  stack: StackName;
  layer: number;
  chosen: string;
  shares: string;
}

interface Config {
  encoder_layers: number;
  decoder_layers: number;
  d_model: number;
  heads: number;
  kv_heads: number;
  d_head: number;
  parallel_residual: boolean;
  experts: number;
  experts_per_token: number;
  headless: boolean;
  pooling: string;
  output_function: string;
  norm: "layer" | "rms";
  tie_output: boolean;
}

interface Stack {
  /** What a row is. Only tokens have ids, but every row has a label in `tokens`. */
  noun: string;
  ids: number[];
  tokens: string[];
  special: number[];
  /** For each token, which text of a pair it is in */
  segments: number[];
  nearest: [token: string, cosine: number][][] | null;
}

/** As in steps/step.py, and so are `Parameter` and `Sublayer` */
interface Step {
  name: string;
  role: string;
  owner: string;
  part: "embedder" | "layer" | "end" | "head";
  layer: number | null;
  sublayer: SublayerKind | null;
  title: string;
  sentence: string;
  formula: number;
  axes: string[];
  operation: string;
  operands: string[];
  stack: StackName;
  keyStack: StackName;
  variant: string;
  /** What the formulas of its operation name */
  settings: Record<string, number | number[]>;
  /** An activation's name */
  function: string;
  /** For a mask, and the steps of a self-attention that it hides keys from */
  mask: { name: string; window: number | null } | null;
  shape: number[];
  edited: boolean;
  /** Of a gradient: its step or weight, and the later steps that each send a part of it back */
  of?: string;
  uses?: {
    step: string;
    rule: string;
    transposed: boolean;
    label: string;
    settings: Step["settings"];
  }[];
  /** The least decimals of a result on the way, if one more than its own are too few */
  interim?: number;
}

interface Parameter {
  name: string;
  symbol: string;
  /** The first that uses it */
  step: string;
  stack: StackName;
  axes: string[];
}

interface Sublayer {
  name: string;
  stack: StackName;
  layer: number;
  kind: SublayerKind;
  /** The step that joins the residual stream */
  addend: string;
}

interface Candidate {
  id: number;
  /** A token, or a classifier's label */
  token: string;
  /** Its probability, or its logit if the model gives no probabilities */
  p: number;
}

interface Predictions {
  stack: StackName;
  /** The step that the candidates' numbers are from */
  step: "probabilities" | "logits";
  decimals: number;
  rows: { id: number | null; token: string | null; candidates: Candidate[] }[];
}

interface Lesson {
  note: string;
  decimals: number;
  rounded: boolean;
  exercise: boolean;
  questions: Record<string, number[][]>;
  seeded: string[];
}

/** What backward.py writes */
interface Backward extends Pick<Description, "steps" | "shown" | "formulas" | "operations"> {
  updates: Pick<Step, "title" | "sentence" | "formula">[];
  rate: number;
  loss: Loss;
  ownLabels: boolean;
  layers: [title: string, ofOutput: string, ofWeights: string][];
  sentence: string;
  /** After a worked example's step of training */
  after: { loss: Loss; steps: string[] } | null;
}

interface Loss {
  value: string;
  rows: { row: number; col: number; read: string; right: string; p: string; term: string }[];
}

// What is drawn

/** What `h` takes after the tag: children, attributes, lists of them, or nothing */
type Part = Node | string | number | boolean | null | undefined | Attributes | Part[];
type Attributes = Record<string, string | number | boolean | null | undefined | Listener>;
type Listener = (event: Event) => unknown;

/** A view or a step's name, and its settings */
type Place = { view: string } & Settings;
type Settings = Record<string, string | number | null | undefined>;

/** Only the playground takes any. */
interface Notes {
  /** The address's `changes` before each action, the latest last */
  undo?: string[];
  /** The models that were shown before, the latest first, each as it was left */
  aside?: { name: string; settings: Settings; text?: string; undo?: string[] }[];
  /** The reader's own model, while a mode that cannot use it shows another */
  displaced?: string;
}

interface View {
  nodes: Part;
  /** Its nodes are on the page already. */
  stays?: boolean;
  /** What the server needs beside the pass, to put this view on a saved page */
  saved?: object;
  /** What to put outside the view, by selector */
  around?: Record<string, Part>;
  /** Called once the nodes are on the page, and when its size changes */
  placed?(): void;
  advance?(by: number): unknown;
  descend?(by: number): unknown;
  move?(key: string): unknown;
}

interface Tab {
  id: string;
  title: string;
  build(): Promise<View>;
}

type Head = { layer: number; head: number };

/** Only a live trace has one. A head goes by the name of its weights. */
interface Editor {
  isSilenced(weights: string, head: number): boolean;
  switchHead(weights: string, head: number): unknown;
  headSwitch(weights: string, head: number): Part;
  isSet(cell: StepCell): boolean;
  cellForm(cell: StepCell): Part;
}

/** The steps that can be opened in one direction */
interface Walk {
  steps: Step[];
  sections: Record<string, Section>;
}

interface Section {
  id: string;
  kind: string;
  title: string;
  steps: Step[];
}

interface Axis {
  name: string;
  size: number;
  words?: string[];
  /** Of a stack's rows: the way that they run when they stand side by side */
  dir?: string;
  /** If only some rows are held: which */
  kept?: Float64Array;
  label(n: number): string;
  /** A patch's thumbnail */
  icon?(n: number): Part;
}

interface Scale {
  least: number;
  most: number;
  clipped?: boolean;
  colour(value: number): number[];
}

/** A column beside a sheet */
interface Extra {
  label: string;
  decimals: number;
  at(n: number): number;
}

interface Sheet {
  name: string;
  rows: Axis;
  cols: Axis;
  decimals: number;
  at(row: number, col: number): number;
  masked(row: number, col: number): boolean;
  scale: Scale | null;
  /** How much a number stands out. By default, its distance from 0. */
  measure?(value: number): number;
  /** One that looks the same from afar, and is quicker to read */
  pictured?: Sheet;
  extras: Extra[];
  lesson: Lesson | null;
  asked?: Cell[];
  /** If only the weights behind the largest terms are held: how many terms */
  terms?: number;
}

type SheetOf = (head: number) => Promise<Sheet>;

interface AttentionSheet extends Sheet {
  cols: Axis & { places: number[] };
  scale: Scale;
}

interface AttentionKind {
  id: string;
  title: string;
  stack: StackName;
  keyStack: StackName;
  layers: number[];
  nameAt(layer: number): string;
}

type Cell = { row: number; col: number };
type Frame = Cell & { rows: number; cols: number };

// The arithmetic

interface StepCell extends Cell {
  trace: Trace;
  step: Step;
  /** The step's own sheet */
  own: Sheet;
  head: number;
  /** Asks for every term of a long sum */
  all?: boolean;
  /** Which part of a gradient the address names */
  part?: string;
}

/** What a cell reads of an operand. Without `row` or `col`, all of them. */
interface Reading extends Partial<Cell> {
  head?: number;
  /** A second column */
  partner?: number;
}

interface Use extends Reading {
  name: string;
  /** By the formula */
  called: string;
  sheet: Sheet;
  sign: string | null;
  /** It is a further matrix of the operand before it. */
  isRepeat: boolean;
}

/** As in steps/expressions.py and steps/operations.py */
type Expression = [op: string, args: Expression[], name: string, value: number];
type Equation = [target: Expression | null, value: Expression];

interface Case {
  operands: string[];
  where: Equation[];
  when: Expression;
  lines: Equation[];
  note: string;
  sentence: string;
  signs: string;
  arrays: string[];
}

/** An operation or a rule of a step, to be worked out in one place */
interface Calculation {
  key: string;
  step: Step;
  place: number[];
  settings: Step["settings"];
  /** The arrays beside the step's operands: by name, or at hand */
  named: Record<string, string>;
  given?: Record<string, Cells>;
  label: string;
}

/** The case that fits it */
interface Formula extends Case {
  scope: Scope;
  /** What it calls each array that it may read, and that array's name */
  names: string[][];
  uses: Use[];
  label: string;
}

interface Cells {
  decimals: number;
  /** By matrix, row and column */
  at(place: number[]): number;
}

/** What the names in a formula stand for. A number in `where` is shown to `decimals`. */
interface Scope {
  numbers: Record<string, number>;
  arrays: Record<string, Cells>;
  decimals: number;
}

/** A part of a line, and its value from just the digits in its text */
interface Written {
  text: string;
  value: number;
  decimals?: number;
  precedence?: number;
  factors?: Written[];
  sum?: { terms: Term[]; others: number; unheld: number; added?: Term };
}

type WrittenLine = Written & { label: string; interim: number };

/** The last line of a working has the cell as its outcome. */
type Line = [label: string, how: string, outcome?: string];

interface Term extends Written {
  index?: number;
  name?: string;
}

interface Sum {
  axis: Axis;
  terms: Term[];
  rest: { count: number; value: number } | null;
  total: number;
  decimals: number;
  mine?: number;
  expandable: boolean;
}

interface Work {
  text?: string | null;
  sum?: Sum;
  lines?: Line[];
  result?: number;
}

interface Working extends Work {
  parts: Formula[];
  blank?: boolean;
  lacking?: string[];
}
