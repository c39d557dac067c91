import { lstatSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { readEnvFile } from "./env-file.js";
import { readItems } from "./items.js";
import { STDIN } from "./lines.js";

/** The files that options name, relative to one folder. Each is read once, however many jobs name it. */
export class Sources {
  readonly items = this.#once(readItems);
  readonly variables = this.#once(readEnvFile);

  constructor(private readonly folder: string) {}

  /** Packing would find it missing too, but could not say which line named it. */
  input(path: string): string {
    const absolute = resolve(this.folder, path);
    if (!lstatSync(absolute, { throwIfNoEntry: false }))
      throw new Error(`there is no input ${absolute}; give the path of a file or folder, and not a glob`);
    return absolute;
  }

  #once<Content>(read: (file: string) => Promise<Content>): (path: string) => Promise<Content> {
    const contents = new Map<string, Promise<Content>>();
    return (path) => {
      const content = contents.get(path) ?? read(path === STDIN || isAbsolute(path) ? path : join(this.folder, path));
      contents.set(path, content);
      return content;
    };
  }
}
