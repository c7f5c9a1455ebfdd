import { invalidOption } from '../input/options.js';
import type { Scope } from '../lifecycle/scope.js';
import { attachMcp } from '../mcp/index.js';
import { toTool } from '../tools/define-tool.js';
import { loadSkills } from '../tools/skills.js';
import type { Tool, Warn } from '../tools/tool.js';
import type { Plan } from './plan.js';

/**
 * Every tool of a session, sorted by name. The array changes in place when an MCP server's tools do. `scope` owns the
 * MCP servers that this starts, even if it rejects.
 */
export async function assembleTools(
  { call, options }: Plan,
  builtin: readonly Tool[],
  { scope, signal, warn }: { scope: Scope; signal: AbortSignal; warn: Warn },
): Promise<Tool[]> {
  const own: Tool[] = [...builtin];
  for (const definition of options.tools?.custom ?? []) own.push(await toTool(definition));
  if (options.skills) own.push(...(await loadSkills(options.skills, warn)));
  const repeated = own.sort(byName).find((tool, index) => tool.name === own[index - 1]?.name);
  if (repeated) throw invalidOption(`${call}.tools`, `has two tools named ${repeated.name}. Rename one`);
  if (!options.mcp) return own;

  const tools = [...own];
  const ownNames = new Set(own.map(({ name }) => name));
  const onTools = (offered: readonly Tool[]): void => {
    tools.splice(0, tools.length, ...own);
    for (const tool of offered) {
      if (!ownNames.has(tool.name)) tools.push(tool);
      else warn('mcp_tool_skipped', `The MCP tool ${tool.name} is left out: the app has one of that name. Rename one.`);
    }
    tools.sort(byName);
  };
  await attachMcp(options.mcp, scope, signal, { onTools, warn });
  return tools;
}

function byName(a: Tool, b: Tool): number {
  return a.name < b.name ? -1 : 1;
}
