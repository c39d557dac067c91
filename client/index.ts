// The package's public import. Whatever is listed here stays in every later release.
export { exitCodeOf } from "../model/endings.js";
export { type RefusalName, refusalOf } from "../model/refusal.js";
export { hasEnded } from "../model/states.js";
export * from "../proto/gen/muster/v1/backup_service_pb.js";
export * from "../proto/gen/muster/v1/file_service_pb.js";
export * from "../proto/gen/muster/v1/fleet_service_pb.js";
export * from "../proto/gen/muster/v1/job_pb.js";
export * from "../proto/gen/muster/v1/job_service_pb.js";
export * from "../proto/gen/muster/v1/log_pb.js";
export * from "../proto/gen/muster/v1/pool_service_pb.js";
export * from "../proto/gen/muster/v1/refusal_pb.js";
export * from "../proto/gen/muster/v1/schedule_service_pb.js";
export * from "../proto/gen/muster/v1/token_service_pb.js";
export { type ConnectOptions, connect, type JobInit, type Muster, type SubmitOptions } from "./connect.js";
export type { Downloaded, DownloadOptions } from "./files/artifacts.js";
export type { TransferOptions, TransferProgress } from "./files/channel.js";
export type { WantedInputs } from "./files/inputs.js";
export type { LogOptions, WatchOptions } from "./follow.js";
