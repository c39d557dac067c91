export type EngineName = "tofu" | "terraform";

export interface Release {
  name: EngineName;
  version: string;
}

interface Vendor {
  /** The list of versions. */
  index: string;
  versionsIn(index: unknown): string[];
  /** What holds a folder for each release. */
  releases: string;
  folderOf(version: string): string;
}

const VENDORS: Record<EngineName, Vendor> = {
  terraform: {
    index: "https://releases.hashicorp.com/terraform/index.json",
    versionsIn: (index) => Object.keys((index as { versions: object }).versions),
    releases: "https://releases.hashicorp.com/terraform",
    folderOf: (version) => version,
  },
  tofu: {
    index: "https://get.opentofu.org/tofu/api.json",
    versionsIn: (index) => (index as { versions: { id: string }[] }).versions.map(({ id }) => id),
    releases: "https://github.com/opentofu/opentofu/releases/download",
    folderOf: (version) => `v${version}`,
  },
};

const GO_ARCHITECTURES: Record<string, string> = { x64: "amd64", ia32: "386" };

/** This machine's, as the engines and their providers name it. */
export const PLATFORM = `${process.platform}_${GO_ARCHITECTURES[process.arch] ?? process.arch}`;

export function indexOf(name: EngineName, mirror: string | undefined) {
  const { index, versionsIn } = VENDORS[name];
  return { url: mirror ? `${mirrored(name, mirror)}/${index.split("/").at(-1)}` : index, versionsIn };
}

export function filesOf(release: Release, mirror: string | undefined) {
  const { name, version } = release;
  const folder = `${mirror ? mirrored(name, mirror) : VENDORS[name].releases}/${VENDORS[name].folderOf(version)}`;
  const zipName = `${packageNameOf(release)}.zip`;
  return { zipName, zipUrl: `${folder}/${zipName}`, sumsUrl: `${folder}/${name}_${version}_SHA256SUMS` };
}

export function packageNameOf({ name, version }: Release): string {
  return `${name}_${version}_${PLATFORM}`;
}

function mirrored(name: EngineName, mirror: string): string {
  return `${mirror.replace(/\/+$/, "")}/${name}`;
}
