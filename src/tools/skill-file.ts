import { isUtf8 } from 'node:buffer';
import { readFile, stat } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { lazyImport } from '../input/lazy-import.js';

export interface Skill {
  readonly name: string;
  readonly description: string;
  readonly body: string;
}

const MAX_SKILL_BYTES = 1024 * 1024;
/** Of a description that is taken from the body. It is sent with every request. */
const MAX_DERIVED_LENGTH = 1024;

const loadYaml = lazyImport(() => import('yaml'), 'yaml');

/** The skill, or why the file gives none. */
export async function readSkill(file: string): Promise<Skill | string> {
  const info = await stat(file);
  if (!info.isFile() || info.size > MAX_SKILL_BYTES) return 'it must be a file of at most 1 MiB';
  const bytes = await readFile(file);
  if (!isUtf8(bytes) || bytes.includes(0)) return 'it is not UTF-8. Save it as that';
  const lines = new TextDecoder()
    .decode(bytes)
    .trim()
    .split(/\r\n?|\n/);
  const isFence = (line = ''): boolean => /^-{3,}\s*$/.test(line);
  const end = isFence(lines[0]) ? lines.findIndex((line, index) => index > 0 && isFence(line)) : undefined;
  if (end === -1) return 'its front matter has no end. Add a --- line after it';
  if (end === undefined && lines.slice(0, 10).some((line) => /^description\s*:/.test(line))) {
    return 'its front matter must come first, between --- lines';
  }

  const front = lines.slice(1, end ?? 0);
  const body = lines
    .slice((end ?? -1) + 1)
    .join('\n')
    .trim();
  if (/^(true|yes|on|1)$/i.test(await readField(front, 'disable-model-invocation'))) {
    return 'it sets disable-model-invocation, and only the model loads skills here';
  }
  const name = (await readField(front, 'name')) || basename(dirname(resolve(file)));
  const description = (await readField(front, 'description')) || openingOf(body);
  return description ? { name, description, body } : 'it is empty. Give it a description and instructions';
}

/**
 * Front matter in the wild is often not YAML: `description: Covers: dates`, `argument-hint: [a] [b]`. So a field is
 * read alone, and where it is not a YAML string, as the text that its author typed.
 */
async function readField(front: readonly string[], key: string): Promise<string> {
  const indent = /^\s*/.exec(front.find((line) => line.trim() !== '') ?? '')?.[0] ?? '';
  const lines = front.map((line) => (line.startsWith(indent) ? line.slice(indent.length) : line));
  const label = new RegExp(`^["']?${key}["']?\\s*:`, 'i');
  const start = lines.findIndex((line) => label.test(line));
  if (start < 0) return '';
  const next = lines.findIndex((line, index) => index > start && /^(#|["']?[\w-]+["']?\s*:)/.test(line));
  const typed = lines
    .slice(start, next < 0 ? undefined : next)
    .join('\n')
    .replace(label, '');

  const { parseDocument } = await loadYaml();
  const document = parseDocument(`value: ${typed}\n`, { schema: 'failsafe', logLevel: 'silent' });
  const value: unknown = document.errors.length === 0 && document.get('value');
  // YAML would end `Triage issue #12 and others` at the number.
  const hasHashInText = key === 'description' && /^\s*[^\s"'|>#][^\n]*[ \t]#[^\s#]/.test(typed);
  if (typeof value === 'string' && !hasHashInText) return value.trim();
  return typed
    .trim()
    .replace(/^[>|][+-]?\s/, '')
    .replace(/^(["'])(.*)\1$/s, '$2')
    .trim();
}

/** Its first paragraph, with the headings before it. */
function openingOf(body: string): string {
  const paragraphs = body.split(/\n[ \t]*\n/);
  const first = paragraphs.findIndex((paragraph) => !/^#.*$/.test(paragraph.trim()));
  const opening = paragraphs.slice(0, Math.max(first, 0) + 1).join('\n');
  return opening.replace(/^#+ */gm, '').slice(0, MAX_DERIVED_LENGTH).toWellFormed();
}
