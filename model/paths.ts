/** Whether `path` is `folder` or lies below it. Both must be absolute and normalized. Links are not followed. */
export function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

/**
 * Whether a link's target first goes up, no higher than the root, and then only down. Such links cannot lead outside
 * however they are chained, which would not be so if `..` could follow a name.
 */
export function staysInside(link: string, target: string): boolean {
  const steps = target.split("/").filter((step) => step !== "" && step !== ".");
  const climbs = steps.lastIndexOf("..") + 1;
  const isPlain = steps.slice(0, climbs).every((step) => step === "..");
  return target !== "" && !target.startsWith("/") && isPlain && climbs < link.split("/").length;
}
