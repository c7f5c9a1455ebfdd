import type { Client, Tool as McpTool } from '@modelcontextprotocol/client';
import { isRecord } from '../input/options.js';
import { UNCHECKED_TOOLS } from './lenient.js';
import { sdk } from './sdk.js';
import { schemaProblem } from './tool-schema.js';

export interface ToolList {
  readonly tools: readonly McpTool[];
  /** For each that is left out, its name and why. */
  readonly skipped: readonly string[];
}

const MAX_PAGES = 1000;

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
  const cursors = new Set<unknown>();
  for (let params = {}; pages.length < MAX_PAGES;) {
    const page = await client.request({ method: 'tools/list', params }, sdk.specTypeSchemas.Result, { signal });
    const { [UNCHECKED_TOOLS]: tools, nextCursor: cursor } = page;
    if (!Array.isArray(tools)) throw new TypeError('The answer to tools/list has no tools.');
    pages.push(tools);
    if (!cursor || cursors.has(cursor)) return pages.flat();
    cursors.add(cursor);
    params = { cursor };
  }
  throw new RangeError(`The list of tools has more than ${MAX_PAGES} pages.`);
}
