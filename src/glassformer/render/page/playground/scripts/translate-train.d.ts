// What the routes of Translate and Train send and take. Only the type check reads this file.

/** Some passages of a text or a document, of which `next` are done and `total` are there */
interface TranslatedPart {
  passages: Passage[];
  next: number;
  total: number;
  /** Whether wrapped lines were joined; null if there are none to join */
  joins: boolean | null;
  /** With a document's last part: its translation, in Base64 */
  file?: string;
  warnings?: string[];
}

interface DocumentRequest {
  name: string;
  /** Its token */
  file: string;
  model: string;
  languages?: string[];
  joins?: boolean;
}

/** The columns of a file of pairs */
interface ColumnsOffered {
  /** Empty where a column has none */
  names: string[];
  rows: string[][];
  chosen: number[];
  /** Why the file cannot be read without a choice */
  trouble: string | null;
}

type JudgedScore = Score & { hasLearnt?: boolean };

interface Progress {
  /** Those of the messages that tell of something left out, cut or guessed */
  warnings: string[];
}
