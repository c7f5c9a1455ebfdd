import { isRecord } from '../../input/options.js';

export type Path = readonly (string | number)[];

/** Where a part may have each value of its block. A place that holds something else stays in the remainder. */
export type Places = { readonly [value: string]: Path };

export function valueAt(value: unknown, path: Path): unknown {
  let item = value;
  for (const key of path) {
    if (typeof item !== 'object' || item === null || !Object.hasOwn(item, key)) return undefined;
    item = (item as Record<string, unknown>)[key];
  }
  return item;
}

/** A copy with `field` at `path`, or without that field. Paths come from storage, so one that leads nowhere does nothing. */
export function withValueAt(value: unknown, [key, ...below]: Path, field: unknown): unknown {
  if (key === undefined) return field;
  const changed = withValueAt(valueAt(value, [key]), below, field);
  if (Array.isArray(value)) return value.map((item: unknown, index) => (index === key ? (changed ?? null) : item));
  if (!isRecord(value)) return value;
  const { [key]: _old, ...others } = value;
  return changed === undefined ? others : { ...value, [key]: changed };
}

/** Whatever the order of keys, and with a field that is `undefined` as good as none. */
export function isSameJson(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((it, at) => isSameJson(it, b[at]));
  if (!isRecord(a) || !isRecord(b)) return a === b;
  return Object.keys({ ...a, ...b }).every((key) => isSameJson(valueAt(a, [key]), valueAt(b, [key])));
}
