import type { ServiceImpl } from "@connectrpc/connect";
import type { AuditService } from "../../proto/gen/muster/v1/audit_service_pb.js";
import { listAuditEntries } from "../audit/list.js";
import type { Context } from "../context.js";
import { callerOf } from "./gate.js";

export function auditService({ db }: Context): ServiceImpl<typeof AuditService> {
  return { listAuditEntries: (request, call) => listAuditEntries(db, callerOf(call, "user"), request) };
}
