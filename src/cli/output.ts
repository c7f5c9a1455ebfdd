import { safeJson, safeLine } from './terminal.js';

export interface OutputOptions {
  readonly json?: boolean;
}

export type OnProgress = (progress: Progress) => void;

interface Progress {
  readonly done: number;
  /** `undefined` while an import is still reading, and can count only bytes. */
  readonly total: number | undefined;
  readonly sizeBytes?: number;
}

const PROGRESS_INTERVAL_MS = 200;
/** A longer cell pushes its own row along, and not every other. */
const COLUMN_WIDTH_LIMIT = 48;

/** `result` for a program, or `lines` for a person. The lines are made safe here, so each must be one line. */
export function print({ json }: OutputOptions, result: unknown, lines: () => readonly string[]): void {
  process.stdout.write(`${json ? safeJson(result) : lines().map(safeLine).join('\n')}\n`);
}

/** A remark that is no part of the result. */
export function note(line: string): void {
  process.stderr.write(`${safeLine(line)}\n`);
}

export function table(rows: readonly (readonly string[])[]): string[] {
  const widths: number[] = [];
  const safeRows = rows.map((row) => row.map(safeLine));
  for (const row of safeRows) {
    row.forEach((cell, column) => {
      widths[column] = Math.max(widths[column] ?? 0, Math.min(cell.length, COLUMN_WIDTH_LIMIT));
    });
  }
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  return safeRows.map((row) => row.map(pad).join('  ').trimEnd());
}

/** Names and values, side by side. One without a value is left out. */
export function facts(values: Readonly<Record<string, string | undefined>>): string[] {
  return table(Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])));
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

export function size(sizeBytes: number): string {
  const power = Math.min(Math.floor(Math.log2(sizeBytes || 1) / 10), 4);
  return power === 0 ? `${sizeBytes} B` : `${(sizeBytes / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`;
}

/** Keeps one line on standard error up to date, if that is a terminal and the work is long. */
export async function withProgress<T>(label: string, work: (onProgress: OnProgress) => Promise<T>): Promise<T> {
  let isShown = false;
  let nextAtMs = performance.now() + PROGRESS_INTERVAL_MS;
  try {
    // No timer: work on cached files may not give one its turn.
    return await work(({ done, total, sizeBytes = 0 }) => {
      if (!process.stderr.isTTY || performance.now() < nextAtMs) return;
      nextAtMs = performance.now() + PROGRESS_INTERVAL_MS;
      isShown = true;
      process.stderr.write(`\r${label} ${total === undefined ? size(sizeBytes) : `${done} of ${total}`}\x1b[K`);
    });
  } finally {
    if (isShown) process.stderr.write('\r\x1b[K');
  }
}
