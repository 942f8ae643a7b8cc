// What render/answers/blocks.py describes. Only the type check reads this file.

interface Legend {
  measure: string;
  largest: number;
  poles: [below: string, above: string] | null;
  clipped: boolean;
  least: number;
}

type FactsBlock = { kind: "facts"; facts: [name: string, fact: string][] };
type TextBlock = { kind: "text"; faint: string; text: string };

interface TableBlock {
  kind: "table";
  headings: string[];
  rows: (string | number)[][];
  flush_left: boolean[];
  excerpt: string;
  name: string;
}

interface GridBlock {
  kind: "grid";
  title: string;
  axes: [row: string, column: string];
  rows: string[];
  columns: string[];
  values: number[][];
  legend: Legend;
  texts: string[][] | null;
  decimals: number;
  marked: number | null;
  name: string;
}

interface BarsBlock {
  kind: "bars";
  title: string;
  labels: string[];
  values: number[];
  legend: Legend;
}

interface OverlayBlock {
  kind: "overlay";
  title: string;
  picture: string;
  rows: string[];
  columns: string[];
  values: number[][];
  legend: Legend | null;
  note: string;
  wide: boolean;
}

type Chip = { text: string; look: string; small: string; parent: number };

interface StripsBlock {
  kind: "strips";
  strips: { label: string; chips: Chip[]; note: string }[];
  key: Chip[];
  stepped: boolean;
}

type TreeBlock = { kind: "tree"; levels: Chip[][]; key: Chip[] };

interface GraphBlock {
  kind: "graph";
  title: string;
  width: number;
  height: number;
  boxes: { text: string; x: number; y: number; width: number; height: number; small: boolean }[];
  curves: { points: number[][]; value: number; title: string }[];
  legend: Legend;
}

type AnswerBlock =
  | FactsBlock
  | TextBlock
  | TableBlock
  | GridBlock
  | BarsBlock
  | OverlayBlock
  | StripsBlock
  | TreeBlock
  | GraphBlock;

interface Explanation {
  title: string;
  summary: string;
  facts: FactsBlock;
  sections: { title: string; note: string; blocks: AnswerBlock[]; charts: AnswerBlock[] }[];
}

/** By a table's name, the cells to add to each of its rows */
type RowActions = Record<string, (row: number) => Part[]>;
