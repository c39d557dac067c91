import { createHmac } from "node:crypto";
import { mkdir, mkdtemp, stat } from "node:fs/promises";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import { codeOf, messageOf } from "../../model/errors.js";
import { allocationKey } from "../../model/ids.js";
import { jobTokenOf } from "../../model/job-token.js";
import { JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { kindOf } from "../kinds/kinds.js";
import { appendJournal, type Collected, type Journal } from "../supervisor/journal.js";
import { removeTree } from "../supervisor/remove-tree.js";
import { removeWorkFolders, syncRecordsIfLate, workFoldersOf } from "./folders.js";
import { FORCED_LIMIT_MS } from "./hooks.js";
import type { Owned, Workshop } from "./workshop.js";

// Older versions of Node have no name for EDQUOT.
const FULL_DISK = ["ENOSPC", "EDQUOT", `Unknown system error -${constants.errno.EDQUOT}`];

/** Has an attempt's kind deliver what it left in its folder. It needs only the journal, so any later agent can do it. */
export class Collection {
  readonly #key: string;
  readonly #abandon = new AbortController();
  #collected: Promise<Collected> | undefined;
  #roomMade: Promise<void> | undefined;
  #isHurried = false;

  /** Undefined if there is nothing to collect. */
  static of(owned: Owned, workshop: Workshop, { toCollect, collected }: Journal): Collection | undefined {
    return toCollect ? new Collection(owned, workshop, toCollect, collected) : undefined;
  }

  private constructor(
    private readonly owned: Owned,
    private readonly workshop: Workshop,
    private readonly keptSpec: JsonValue,
    earlier: Collected | undefined,
  ) {
    this.#key = allocationKey(owned);
    this.#collected = earlier && Promise.resolve(earlier);
  }

  /** To be called once the attempt's processes are gone. It collects only once, and never rejects. */
  run(): Promise<Collected> {
    if (this.#collected) return this.#collected;
    const sync = syncRecordsIfLate(this.#key);
    if (this.#isHurried) this.#abandonSoon();
    this.#collected = this.#collect()
      .catch((error): Collected => {
        const unsaved = this.#abandon.signal.aborted ? "a forced cancel cut the upload short" : messageOf(error);
        return { warnings: [], unsaved };
      })
      .then((collected) => {
        clearTimeout(sync);
        this.#record(collected);
        return collected;
      });
    return this.#collected;
  }

  /** Frees a full disk of the attempt's folders, once what they hold has been saved. */
  makeRoom(): void {
    this.#roomMade ??= this.run().then(async (collected) => {
      await removeWorkFolders(this.#key).catch(() => {});
      this.#record(collected);
    });
  }

  /** A forced cancel must end even an attempt whose upload never would. */
  hurry(): void {
    if (!this.#isHurried && this.#collected) this.#abandonSoon();
    this.#isHurried = true;
  }

  #abandonSoon(): void {
    setTimeout(() => this.#abandon.abort(), FORCED_LIMIT_MS).unref();
  }

  async #collect(): Promise<Collected> {
    const { secretOf, transport } = this.workshop;
    const spec = fromJson(JobSpecSchema, this.keptSpec);
    const { folder: own, temp } = workFoldersOf(this.#key);
    const folder = spec.workdir || own;
    if (!(await stat(folder).catch(() => undefined))) throw new Error("the job's folder has gone");
    const jobToken = jobTokenOf(createHmac, secretOf(this.owned), this.#key);
    const site = { spec, folder, temp, transport, jobToken, signal: this.#abandon.signal };
    try {
      // The job may have filled it, removed it, or put a link in its place.
      await removeTree(temp);
      await mkdir(temp, { mode: 0o700 });
      return await kindOf(spec).collect(site);
    } catch (error) {
      if (!FULL_DISK.includes(codeOf(error) ?? "")) throw error;
    }
    // The system's temporary folder may be on another disk.
    const spare = await mkdtemp(join(tmpdir(), "muster-"));
    return kindOf(spec)
      .collect({ ...site, temp: spare })
      .finally(() => removeTree(spare));
  }

  #record(collected: Collected): void {
    try {
      appendJournal(this.#key, { collected });
    } catch (error) {
      this.workshop.log.debug({ job: this.owned.jobId }, `cannot record what was saved: ${messageOf(error)}`);
    }
  }
}
