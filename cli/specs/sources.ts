import { isAbsolute, join, resolve } from "node:path";
import { readEnvFile } from "./env-file.js";
import { readItems } from "./items.js";
import { STDIN } from "./lines.js";

/** The files that options name, relative to one folder. Each is read once, however many jobs name it. */
export class Sources {
  readonly items = this.#once(readItems);
  readonly variables = this.#once(readEnvFile);

  constructor(private readonly folder: string) {}

  absolute(path: string): string {
    return resolve(this.folder, path);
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
