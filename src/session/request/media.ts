import type { Block, FileBlock, ImageBlock, Message, TextBlock } from '../../model/messages.js';

export type Media = ImageBlock | FileBlock;

/** The types that every provider with vision takes, by how their base64 begins. */
const COMMON_IMAGES = new Map([
  ['image/png', /^iVBORw0KGg/],
  ['image/jpeg', /^\/9j\//],
  ['image/gif', /^R0lGOD/],
  ['image/webp', /^UklGR.{6}XRUJQ/],
]);
/** Anthropic's limits, the tightest of the large providers. It measures the base64. */
const MAX_DATA_LENGTH = 5 * 2 ** 20;
const MAX_SIDE_PIXELS = 8000;
/** Enough to pass the metadata that comes before a JPEG's size. */
const HEADER_LENGTH = 2 ** 18;

export function isMedia(block: Block): block is Media {
  return block.t === 'image' || block.t === 'file';
}

export function mediaOf({ blocks }: Message): Media[] {
  return blocks
    .flatMap((block): readonly Block[] =>
      block.t === 'tool_result' && typeof block.content !== 'string' ? block.content : [block],
    )
    .filter(isMedia);
}

/** Anthropic refuses an image whose bytes are not of the type that it is said to be. */
export function withTrueType(image: ImageBlock): ImageBlock {
  const mime = typeOfBytes(image) ?? image.mime;
  return mime === image.mime ? image : { ...image, mime };
}

/** Whether no provider is known to take it. */
export function isUnusable({ mime, data }: ImageBlock): boolean {
  return data === '' || mime.startsWith('image/svg');
}

/** Whether some provider that takes images and PDFs is known to refuse it. */
export function isOdd(block: Media): boolean {
  if (block.data.length > MAX_DATA_LENGTH) return true;
  if (block.t === 'file') return block.mime !== 'application/pdf' || !block.data.startsWith('JVBER');
  return typeOfBytes(block) === undefined || longestSideOf(block) > MAX_SIDE_PIXELS;
}

export function noteFor(block: Media): TextBlock {
  const what = block.t === 'image' ? 'An image' : `A file${block.name ? ` named ${block.name.slice(0, 200)}` : ''}`;
  const size = `${block.mime.slice(0, 100)}, ${Buffer.byteLength(block.data, 'base64')} bytes`;
  return { t: 'text', text: `[${what} (${size}) is left out here: it could not be sent to you.]`.toWellFormed() };
}

function typeOfBytes({ data }: ImageBlock): string | undefined {
  for (const [mime, start] of COMMON_IMAGES) if (start.test(data)) return mime;
  return undefined;
}

/** Of a PNG or a JPEG, which is what full-page screenshots and photographs are. Otherwise 0. */
function longestSideOf(image: ImageBlock): number {
  const bytes = Buffer.from(image.data.slice(0, HEADER_LENGTH), 'base64');
  if (typeOfBytes(image) === 'image/png' && bytes.length >= 24) {
    return Math.max(bytes.readUInt32BE(16), bytes.readUInt32BE(20));
  }
  for (let at = 2; at + 9 <= bytes.length && bytes[at] === 0xff; at += 2 + bytes.readUInt16BE(at + 2)) {
    const isFrameHeader = [0xc0, 0xc1, 0xc2].includes(bytes.readUInt8(at + 1));
    if (isFrameHeader) return Math.max(bytes.readUInt16BE(at + 5), bytes.readUInt16BE(at + 7));
  }
  return 0;
}
