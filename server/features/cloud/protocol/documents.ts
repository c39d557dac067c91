// Writes JSON:API, in the dialect of HCP Terraform.
import { refusal } from "../../../../model/refusal.js";
import type { Answer, Call } from "./call.js";

export interface Resource {
  type: string;
  id: string;
  attributes: Record<string, unknown>;
  relationships?: Record<string, { data: Link | Link[] }>;
}

type Link = Pick<Resource, "type" | "id">;

export interface Page {
  /** From 1. */
  number: number;
  size: number;
  offset: number;
}

const DEFAULT_PAGE_SIZE = 20;
const MAX_PAGE_SIZE = 100;

export const NO_CONTENT: Answer = { status: 204 };

export function toAnswer(data: Resource, status = 200): Answer {
  return { status, document: { data } };
}

export function toErrorAnswer(status: number, message: string): Answer {
  // The engines print the title, and then the detail if there is one.
  return { status, document: { errors: [{ status: String(status), title: message }] } };
}

export function linkTo(type: string, id: string) {
  return { data: { type, id } };
}

export function readPage({ query }: Call, defaultSize = DEFAULT_PAGE_SIZE): Page {
  const read = (name: string) => {
    const text = query.get(name) ?? "0";
    if (!/^\d{1,7}$/.test(text)) throw refusal("invalid", `${name} must be a whole number, of up to 7 digits`);
    return Number(text);
  };
  const number = read("page[number]") || 1;
  const size = Math.min(read("page[size]"), MAX_PAGE_SIZE) || defaultSize;
  return { number, size, offset: (number - 1) * size };
}

export function toPageAnswer({ number, size }: Page, data: Resource[], count: number): Answer {
  const pages = Math.max(1, Math.ceil(count / size));
  const pagination = {
    "current-page": number,
    "page-size": size,
    "prev-page": number > 1 ? number - 1 : null,
    "next-page": number < pages ? number + 1 : null,
    "total-pages": pages,
    "total-count": count,
  };
  return { document: { data, meta: { pagination } } };
}

/** For a list of which the engines read only the first page. It is cut only for a caller that names a page's size. */
export function toListAnswer(call: Call, all: Resource[]): Answer {
  const page = readPage(call, Math.max(1, all.length));
  return toPageAnswer(page, all.slice(page.offset, page.offset + page.size), all.length);
}
