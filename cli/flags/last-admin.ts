import { Option } from "commander";

export interface ForceOption {
  force?: boolean;
}

export function lastAdminFlag(): Option {
  return new Option("--force", "even if that removes the last admin of every pool");
}
