import { invalidOption } from '../input/options.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Tool } from '../tools/tool.js';
import type { Plan } from './plan.js';

/** Every tool of a session, sorted by name. `scope` owns the MCP servers that this starts, even if it rejects. */
export async function assembleTools(
  { call, options }: Plan,
  builtin: readonly Tool[],
  _scope: Scope,
  _signal: AbortSignal,
): Promise<Tool[]> {
  const tools: Tool[] = [...builtin];
  for (const definition of options.tools?.custom ?? []) tools.push(definition);

  tools.sort((a, b) => (a.name < b.name ? -1 : 1));
  const repeated = tools.find((tool, index) => tool.name === tools[index - 1]?.name);
  if (repeated) throw invalidOption(`${call}.tools`, `has two tools named ${repeated.name}. Rename one`);
  return tools;
}
