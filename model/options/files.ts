import { LIMITS } from "../limits.js";
import { parseEnvText } from "../readers/env-text.js";
import { parseItems } from "../readers/items.js";
import { createFileError, normalizeLines } from "../readers/text.js";
import { MiB } from "../units.js";

/** How much work a job file may be to read. */
export interface ReadingLimits {
  fileBytes: number;
  /** With its aliases and defaults written out. */
  expandedBytes: number;
  jobs: number;
  /** Of one sweep. */
  members: number;
}

const MAX_ENV_FILE_BYTES = MiB;

/**
 * The files that options name, such as a user's own or those of a commit. This is all that reading a job can reach
 * outside its own text. Each file is read once, however many jobs name it.
 */
export abstract class JobFiles {
  readonly limits: ReadingLimits = {
    fileBytes: 2 * MiB,
    expandedBytes: LIMITS.requestBytes,
    jobs: 10_000,
    members: LIMITS.jobsPerSubmission,
  };

  readonly readItems = this.#createReader(LIMITS.requestBytes, parseItems);
  // The CSV library is loaded on demand, since few jobs need it.
  readonly readRows = this.#createReader(LIMITS.requestBytes, async (file, text) =>
    (await import("../sweeps/rows.js")).parseRows(file, normalizeLines(text)),
  );
  readonly readVariables = this.#createReader(MAX_ENV_FILE_BYTES, (file, text) =>
    parseEnvText(normalizeLines(text), (line, message) => createFileError(file, line, message)),
  );

  /** Checks an input's PATH or PATH:DIR, and returns what there is to upload for it. */
  abstract resolveInput(given: string): Promise<string[]>;

  /** Turns a path as an option gives it into the one to read, and to name in messages. */
  protected abstract locate(path: string): string;

  protected abstract readExactText(file: string, maxBytes: number): Promise<string>;

  #createReader<Content>(maxBytes: number, parse: (file: string, text: string) => Content | Promise<Content>) {
    const contents = new Map<string, Promise<Content>>();
    const read = async (file: string) => parse(file, await this.readExactText(file, maxBytes));
    return async (path: string): Promise<Content> => {
      const file = this.locate(path);
      const content = contents.get(file) ?? read(file);
      contents.set(file, content);
      return content;
    };
  }
}
