import type { FastifyInstance } from "fastify";
import { EVENTS_PATH, receiveEvent } from "../../features/repos/events.js";
import type { PlatformContext } from "../../platform/context.js";
import { answerErrorsInJson } from "./json-errors.js";

const ACCEPTED = 202;
// Anyone can begin a request here, and a forge gives up sooner than this.
const BODY_MS = 30_000;

/** Serves the URL to which a forge sends a repository's events. They carry a signature in place of a token. */
export async function addRepoEvents(app: FastifyInstance, context: PlatformContext): Promise<void> {
  answerErrorsInJson(app, context.log);
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _body, done) => done(null));

  app.post<{ Params: { id: string } }>(`${EVENTS_PATH}/:id`, async ({ params, headers, raw }, reply) => {
    const timer = setTimeout(() => raw.destroy(), BODY_MS);
    await receiveEvent(context, {
      repoId: params.id,
      type: String(headers["x-github-event"]),
      signature: String(headers["x-hub-signature-256"]),
      body: raw.iterator({ destroyOnReturn: false }),
    }).finally(() => clearTimeout(timer));
    return reply.code(ACCEPTED).send({ message: "accepted" });
  });
}
