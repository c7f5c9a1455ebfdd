import { invalidOption } from '../input/options.js';
import type { Scope } from '../lifecycle/scope.js';
import { attachMcp } from '../mcp/index.js';
import { toTool } from '../tools/define-tool.js';
import { loadSkills } from '../tools/skills.js';
import type { Tool, Warn } from '../tools/tool.js';
import type { Plan } from './plan.js';

/** Every tool of a session, sorted by name. `scope` owns the MCP servers that this starts, even if it rejects. */
export async function assembleTools(
  { call, options }: Plan,
  builtin: readonly Tool[],
  { scope, signal }: { scope: Scope; signal: AbortSignal; warn: Warn },
): Promise<Tool[]> {
  const tools: Tool[] = [...builtin];
  for (const definition of options.tools?.custom ?? []) tools.push(await toTool(definition));
  if (options.skills) tools.push(...(await loadSkills(options.skills)));
  if (options.mcp) tools.push(...(await attachMcp(options.mcp, scope, signal)));

  tools.sort((a, b) => (a.name < b.name ? -1 : 1));
  const repeated = tools.find((tool, index) => tool.name === tools[index - 1]?.name);
  if (repeated) throw invalidOption(`${call}.tools`, `has two tools named ${repeated.name}. Rename one`);
  return tools;
}
