import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { RefusalReason, RefusalSchema } from "../proto/gen/muster/v1/refusal_pb.js";
import { type TunnelFrame_Failure, TunnelFrameSchema } from "../proto/gen/muster/v1/tunnel_pb.js";
import { getErrorMessage } from "./errors.js";
import { type RefusalName, refusal } from "./refusal.js";
import { KiB } from "./units.js";

export type FrameInit = NonNullable<MessageInitShape<typeof TunnelFrameSchema>["kind"]>;

export const TUNNEL_PATH = "/tunnel";

export const TUNNEL_LIMITS = {
  frameBytes: 256 * KiB,
  /** The tunnels that one token may have open on one replica. */
  perToken: 256,
  /** Each tunnel takes file descriptors that the agent needs for its jobs. */
  perAgent: 512,
} as const;

export function encodeFrame(kind: FrameInit): Uint8Array {
  return toBinary(TunnelFrameSchema, create(TunnelFrameSchema, { kind }));
}

export function toFailureFrame(error: unknown): FrameInit {
  const [detail] = error instanceof ConnectError ? error.findDetails(RefusalSchema) : [];
  return { case: "failure", value: { message: getErrorMessage(error), reason: detail?.reason } };
}

export function toTunnelError({ message, reason }: TunnelFrame_Failure): ConnectError {
  if (reason === RefusalReason.UNSPECIFIED) return createTransientError(message);
  return refusal((RefusalReason[reason]?.toLowerCase() ?? "invalid") as RefusalName, message);
}

/** Creates an error that is not a refusal, so the caller may try a new tunnel. */
export function createTransientError(message: string): ConnectError {
  return new ConnectError(message, Code.Unavailable);
}

export function describeDisabledTunnel(agentName: string, kind: "exec" | "attach" | "forward"): string {
  const [use, flag] = kind === "attach" ? ["run -i", "exec"] : [`job ${kind}`, kind];
  return `agent ${agentName} does not allow "${use}"; its owner gave it --disable-${flag}`;
}
