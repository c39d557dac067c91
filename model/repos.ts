import { Forge } from "../proto/gen/muster/v1/repo_service_pb.js";

export const FORGES = ["github", "gitea"] as const;

export type ForgeName = (typeof FORGES)[number];

export const FORGE_BY_NAME: Record<ForgeName, Forge> = { github: Forge.GITHUB, gitea: Forge.GITEA };

export function toForgeName(forge: Forge): ForgeName {
  return forge === Forge.GITHUB ? "github" : "gitea";
}

/** Shortens a hash for people to read. Nothing may be decided by the result. */
export function shortenCommit(commit: string): string {
  return commit.slice(0, 10);
}
