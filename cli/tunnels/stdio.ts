import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import type { Muster } from "../../client/connect.js";

/** Joins one connection to stdin and stdout, until both directions have ended. */
export async function forwardStdio(muster: Muster, id: string, port: number): Promise<void> {
  const connection = await muster.forward(id, port);
  process.stdin.on("error", (error) => connection.destroy(error)).pipe(connection);
  connection.pipe(process.stdout);
  connection.once("end", () => {
    if (connection.writableEnded) return;
    if (process.stdin.isTTY) {
      // Someone at a terminal could not see that the other side has closed.
      process.stdin.unpipe(connection);
      connection.end();
    } else {
      process.stdout.write("", closeStdout);
    }
  });
  await once(connection, "close");
}

/** Its reader must see the end while stdin is still open, and Node never closes it. */
function closeStdout(): void {
  closeSync(process.stdout.fd);
  // This takes the free number, so that nothing else is mistaken for stdout.
  openSync(devNull, "w");
}
