import type { Json } from '../../input/json.js';
import { isRecord } from '../../input/options.js';
import type { ToolSpec } from '../../model/client.js';

type Schema = ToolSpec['inputSchema'];

/** OpenAI and Anthropic refuse these at a schema's root. */
const UNIONS = ['allOf', 'anyOf', 'oneOf'];
const NOT_AT_ROOT = [...UNIONS, 'enum', 'not'];
/** Azure's limit. */
const MAX_DESCRIPTION_LENGTH = 1024;
/** Bounds a schema whose references are recursive, or multiply when they are written out. */
const MAX_DEPTH = 6;
const MAX_NODES = 2000;

const fitted = new WeakMap<ToolSpec, ToolSpec>();
const simplified = new WeakMap<ToolSpec, ToolSpec>();

/** Only what the model is told changes: a tool still checks its arguments against its own schema. */
export function specsOf(tools: readonly ToolSpec[], isSimple: boolean): ToolSpec[] {
  const known = isSimple ? simplified : fitted;
  return tools.map((tool) => {
    const spec = known.get(tool) ?? specOf(tool, isSimple);
    known.set(tool, spec);
    return spec;
  });
}

function specOf({ name, description, inputSchema }: ToolSpec, isSimple: boolean): ToolSpec {
  const schema = withObjectRoot(inputSchema);
  if (!isSimple) return { name, description, inputSchema: schema };
  const short = description.slice(0, MAX_DESCRIPTION_LENGTH).toWellFormed();
  return { name, description: short || name, inputSchema: simplest(schema) };
}

/** One object with the properties of all its alternatives, which its description goes on to spell out. */
function withObjectRoot(root: Schema): Schema {
  const moved = Object.entries(root).filter(([keyword]) => NOT_AT_ROOT.includes(keyword));
  if (moved.length === 0) {
    return root.type === 'object' && root.properties
      ? root
      : { ...root, type: 'object', properties: root.properties ?? {} };
  }
  const branches = UNIONS.flatMap((keyword) => listAt(root[keyword])).map((branch) => resolved(branch, root));
  const choices = new Map<string, Map<string, Json | undefined>>();
  for (const [name, schema] of [root, ...branches].flatMap(({ properties }) => Object.entries(schemaAt(properties)))) {
    choices.getOrInsert(name, new Map()).set(JSON.stringify(schema), schema);
  }
  const properties = [...choices].map(([name, schemas]) => {
    const anyOf = [...schemas.values()];
    return [name, anyOf.length > 1 ? { anyOf } : anyOf[0]];
  });
  const rule = `The arguments must also match: ${JSON.stringify(Object.fromEntries(moved))}`;
  return {
    ...Object.fromEntries(Object.entries(root).filter(([keyword]) => !NOT_AT_ROOT.includes(keyword))),
    type: 'object',
    properties: Object.fromEntries(properties),
    description: typeof root.description === 'string' ? `${root.description}\n${rule}` : rule,
  };
}

/** The keywords that every provider knows: one type a value, no reference, no union, and `items` for each array. */
function simplest(root: Schema): Schema {
  let nodes = 0;
  const simplify = (given: Json | undefined, depth: number): Schema => {
    const outer = resolved(given, root);
    const branches = UNIONS.flatMap((keyword) => listAt(outer[keyword])).map((branch) => resolved(branch, root));
    const schema = { ...branches.find(({ type }) => type !== 'null'), ...outer };
    const named = [schema.type].flat().find((type) => typeof type === 'string' && type !== 'null');
    const type = named ?? (schema.properties ? 'object' : schema.items ? 'array' : 'string');
    const plain = { type, ...(typeof schema.description === 'string' && { description: schema.description }) };
    nodes += 1;
    const hasRoom = depth < MAX_DEPTH && nodes < MAX_NODES;
    if (type === 'array') {
      return { ...plain, items: hasRoom ? simplify([schema.items].flat()[0], depth + 1) : { type: 'string' } };
    }
    if (type === 'object') {
      const entries = hasRoom ? Object.entries(schemaAt(schema.properties)) : [];
      const properties = Object.fromEntries(entries.map(([name, it]) => [name, simplify(it, depth + 1)]));
      const required = listAt(schema.required).filter(
        (name) => typeof name === 'string' && Object.hasOwn(properties, name),
      );
      return { ...plain, properties, ...(required.length > 0 && { required }) };
    }
    const values = branches.length > 0 ? [] : listAt(schema.enum ?? [schema.const ?? null]);
    return values.length > 0 && values.every((it) => typeof it === 'string' && it) ? { ...plain, enum: values } : plain;
  };
  return simplify(root, 0);
}

function resolved(value: Json | undefined, root: Schema): Schema {
  const { $ref, ...schema } = schemaAt(value);
  if (typeof $ref !== 'string' || !$ref.startsWith('#')) return schema;
  const path = $ref.split('/').slice(1);
  return { ...path.reduce((parent, name) => schemaAt(parent[name]), root), ...schema };
}

function schemaAt(value: Json | undefined): Schema {
  return isRecord(value) ? (value as Schema) : {};
}

function listAt(value: Json | undefined): readonly Json[] {
  return Array.isArray(value) ? value : [];
}
