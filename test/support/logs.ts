import { LogStream } from "../../client/index.js";

export function stdout(offset: number, text: string | Uint8Array) {
  return {
    stream: LogStream.STDOUT,
    offset: BigInt(offset),
    content: { case: "data" as const, value: Buffer.from(text) },
  };
}

export function stderr(offset: number, text: string | Uint8Array) {
  return { ...stdout(offset, text), stream: LogStream.STDERR };
}

/** What a reader gets, as text, with a gap as its size in brackets. */
export async function textOf(messages: AsyncIterable<{ records }>) {
  let text = "";
  for await (const { records } of messages) {
    for (const { content } of records)
      text += content.case === "data" ? Buffer.from(content.value) : `[${content.value}]`;
  }
  return text;
}
