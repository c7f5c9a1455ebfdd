import { mediaBlock, type FileBlock, type ImageBlock } from '../messages.js';
import { valueAt, type Path, type Places } from './json-paths.js';

/** The block for base64 or a data URL. An address or an id has none. */
export function mediaOf(content: unknown, mime?: unknown, name?: unknown): ImageBlock | FileBlock | undefined {
  if (typeof content !== 'string') return undefined;
  const [head = '', stated = mime] = /^data:([^,]{1,200});base64,/.exec(content) ?? [];
  // Base64 has no colon; an address has one.
  if (typeof stated !== 'string' || (head === '' && content.includes(':'))) return undefined;
  const block = mediaBlock(stated, content.slice(head.length));
  return block.t === 'file' && typeof name === 'string' ? { ...block, name } : block;
}

/** The file in the first of `paths` that holds text, and where its values are. */
export function findMedia(
  part: unknown,
  paths: readonly Path[],
  mime: unknown,
  name?: unknown,
): { block: ImageBlock | FileBlock; places: Places } | undefined {
  const path = paths.find((it) => typeof valueAt(part, it) === 'string');
  const block = path && mediaOf(valueAt(part, path), mime, name);
  return path && block && { block, places: { data: path, dataUrl: path, name: ['filename'] } };
}

export function dataUrlOf({ mime, data }: ImageBlock | FileBlock): string {
  return `data:${mime};base64,${data}`;
}
