import type { Client, Tool as McpTool } from '@modelcontextprotocol/client';
import * as z from 'zod';
import { isRecord } from '../input/options.js';
import { UNCHECKED_TOOLS } from './lenient.js';
import { schemaProblem } from './tool-schema.js';

export interface ToolList {
  readonly tools: readonly McpTool[];
  /** For each that is left out, its name and why. */
  readonly skipped: readonly string[];
}

const MAX_PAGES = 1000;
const PAGE = z.looseObject({ [UNCHECKED_TOOLS]: z.array(z.unknown()), nextCursor: z.string().nullish() });

export async function listTools(client: Client, signal: AbortSignal): Promise<ToolList> {
  const tools = new Map<string, McpTool>();
  const skipped: string[] = [];
  for (const entry of client.getServerCapabilities()?.tools ? await readPages(client, signal) : []) {
    const { name, description, inputSchema: given } = isRecord(entry) ? entry : ({} as Record<string, unknown>);
    if (typeof name !== 'string' || name === '') {
      skipped.push('a tool is left out: it has no name');
      continue;
    }
    const inputSchema = isRecord(given) && given.properties && !given.type ? { ...given, type: 'object' } : given;
    const problem = tools.has(name) ? 'an earlier one has that name' : schemaProblem(inputSchema);
    if (problem) skipped.push(`the tool ${JSON.stringify(name.slice(0, 128))} is left out: ${problem}`);
    // With its `outputSchema`, the client would give an error in place of the result of a call that has run.
    else
      tools.set(name, {
        name,
        description: typeof description === 'string' ? description : '',
        inputSchema,
      } as McpTool);
  }
  return { tools: [...tools.values()], skipped };
}

async function readPages(client: Client, signal: AbortSignal): Promise<unknown[]> {
  const pages: unknown[][] = [];
  const cursors = new Set<string>();
  for (let params = {}; pages.length < MAX_PAGES;) {
    const page = await client.request({ method: 'tools/list', params }, PAGE, { signal });
    pages.push(page[UNCHECKED_TOOLS]);
    const cursor = page.nextCursor;
    if (!cursor || cursors.has(cursor)) return pages.flat();
    cursors.add(cursor);
    params = { cursor };
  }
  throw new RangeError(`The list of tools has more than ${MAX_PAGES} pages.`);
}
