import { lstatSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { JobFiles } from "../../model/options/files.js";
import { STDIN } from "../../model/readers/text.js";
import { findFolderProblem, joinSubfolder, splitSubfolder } from "../../model/subfolders.js";
import { readExactText } from "./text-files.js";

/** The files of this machine, relative to one folder. */
export class LocalFiles extends JobFiles {
  protected readonly readExactText = readExactText;

  constructor(private readonly folder: string) {
    super();
  }

  /** It is checked here because packing could not say which line named a missing one. */
  async resolveInput(given: string): Promise<string[]> {
    const exists = (path: string) => lstatSync(resolve(this.folder, path), { throwIfNoEntry: false }) !== undefined;
    const { source, folder } = splitSubfolder(given, exists);
    const absolute = resolve(this.folder, source);
    if (source === "" || !exists(source))
      throw new Error(`there is no input ${absolute}; give the path of a file or folder, and not a glob`);
    const problem = findFolderProblem(folder);
    if (problem) throw new Error(problem);
    return [joinSubfolder({ source: absolute, folder })];
  }

  protected locate(path: string): string {
    return path === STDIN || isAbsolute(path) ? path : join(this.folder, path);
  }
}
