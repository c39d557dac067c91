import type { ServiceImpl } from "@connectrpc/connect";
import type { MachineService } from "../../proto/gen/muster/v1/machine_service_pb.js";
import type { Context } from "../context.js";

export function machineService(_context: Context): Partial<ServiceImpl<typeof MachineService>> {
  return {};
}
