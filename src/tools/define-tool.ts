import type { ZodType } from 'zod';
import { lazyImport } from '../input/lazy-import.js';
import { boolean, callback, invalidOption, isRecord, record, required, rule, shape, text } from '../input/options.js';
import type { Rule } from '../input/options.js';
import type { Tool, ToolContext, ToolOutput } from './tool.js';

const loadZod = lazyImport(() => import('zod'), 'zod');

export interface ToolDefinition<Args = unknown> {
  readonly name: string;
  readonly description: string;
  /** A zod schema, which checks the arguments before the handler runs, or a JSON schema, which only describes them. */
  readonly schema?: ZodType<Args> | Tool['inputSchema'];
  /** Runs without asking the user. */
  readonly readOnly?: boolean;
  handler(args: Args, context: ToolContext): unknown;
}

export function defineTool<Args = Record<string, unknown>>(definition: ToolDefinition<Args>): ToolDefinition<Args> {
  toolDefinition(definition, 'defineTool');
  return definition;
}

export const plainName: Rule = rule(
  '1 to 64 letters, digits, _ or -',
  (value) => typeof value === 'string' && /^[\w-]{1,64}$/.test(value),
);

export const toolDefinition: Rule = shape({
  name: required(plainName),
  description: required(text),
  schema: record,
  readOnly: boolean,
  handler: required(callback),
});

export async function toTool(definition: ToolDefinition): Promise<Tool> {
  const { name, description, readOnly = false, schema = { type: 'object', properties: {} } } = definition;
  const call: Tool['run'] = async (args, context) => toOutput(await definition.handler(args, context));
  const invalidSchema = (problem: string): Error => invalidOption(`The schema of the tool ${name}`, problem);
  if (!isZod(schema)) {
    if ([schema, ...Object.values(schema)].some(isValidator)) {
      throw invalidSchema('must be a z.object() of zod 4, or a JSON schema');
    }
    if ((schema.type ?? 'object') !== 'object') throw invalidSchema('must describe an object');
    return { name, description, readOnly, inputSchema: schema, run: call };
  }

  const { toJSONSchema, prettifyError } = await loadZod();
  const inputSchema = toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }) as Tool['inputSchema'];
  if (inputSchema.type !== 'object') throw invalidSchema('must describe an object');
  const run: Tool['run'] = async (args, context) => {
    const parsed = await schema.safeParseAsync(args);
    if (parsed.success) return call(parsed.data, context);
    return { content: `Invalid arguments:\n${prettifyError(parsed.error)}`, isError: true };
  };
  return { name, description, readOnly, inputSchema, run };
}

function isZod(schema: object): schema is ZodType {
  return 'safeParseAsync' in schema && '_zod' in schema;
}

/** Of any library. Sent as a JSON schema, it would show the model its internals and check nothing. */
function isValidator(value: unknown): boolean {
  // Zod's own JSON schemas carry `~standard` too, but hidden.
  return isRecord(value) && ('safeParseAsync' in value || Object.keys(value).includes('~standard'));
}

function toOutput(value: unknown): ToolOutput {
  if (isOutput(value)) return value;
  return { content: typeof value === 'string' ? value : (JSON.stringify(value) ?? '') };
}

/** Data that merely has a `content` field, beside others, is JSON like any other. */
function isOutput(value: unknown): value is ToolOutput {
  if (!isRecord(value) || Object.keys(value).some((key) => key !== 'content' && key !== 'isError')) return false;
  if (!Array.isArray(value.content)) return typeof value.content === 'string';
  return value.content.every((block) => isRecord(block) && ['text', 'image', 'file'].includes(block.t as string));
}
