import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  Client,
  StreamableHTTPClientTransport,
  type CallToolResult,
  type Transport,
} from '@modelcontextprotocol/client';
import { toSdkError } from '../errors.js';
import type { Tool, ToolOutput } from '../tools/tool.js';
import type { McpHostOptions, McpServer } from './options.js';
import { StdioTransport } from './stdio.js';

/** Connects one server. `own` is told how to close it before it starts. */
export async function connect(
  name: string,
  { servers, connectFactory, killGraceMs = 1500 }: McpHostOptions,
  { closed, forced }: { closed: AbortSignal; forced: AbortSignal },
  own: (close: () => Promise<void>) => void,
): Promise<Tool[]> {
  const server = servers[name] as McpServer;
  const client = new Client({ name: 'tansr-sdk', version: '1' });
  try {
    closed.throwIfAborted();
    const transport = connectFactory
      ? await connectFactory(name, server)
      : createTransport(server, killGraceMs, forced);
    own(async () => {
      if (transport instanceof StreamableHTTPClientTransport) {
        // DELETE is an attempt: a server may refuse it, or never answer.
        const patience = sleep(killGraceMs, undefined, { signal: forced, ref: false });
        await Promise.race([transport.terminateSession(), patience]).catch(() => {});
      }
      await transport.close();
    });
    closed.throwIfAborted();
    await client.connect(transport, { signal: closed });
    if (!client.getServerCapabilities()?.tools) return [];
    const { tools } = await client.listTools(undefined, { signal: closed });
    return tools.map((tool) => ({
      name: toolName(name, tool.name),
      description: tool.description ?? '',
      inputSchema: tool.inputSchema as Tool['inputSchema'],
      // readOnlyHint is the server's word about itself.
      readOnly: false,
      async run(args, { signal }) {
        try {
          return toOutput(
            await client.callTool({ name: tool.name, arguments: args as Record<string, unknown> }, { signal }),
          );
        } catch (error) {
          throw toSdkError(
            error,
            'mcp_call_failed',
            `The call to MCP server ${name} failed`,
            'Check that it still runs.',
          );
        }
      },
    }));
  } catch (error) {
    throw toSdkError(
      error,
      'mcp_connect_failed',
      `MCP server ${name} did not connect`,
      'Try its command or URL by hand.',
    );
  }
}

function createTransport(server: McpServer, graceMs: number, forced: AbortSignal): Transport {
  if (server.transport === 'stdio') return new StdioTransport(server, graceMs, forced);
  return new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: { ...server.headers } } });
}

/** A name that model APIs would refuse, or that another pair could spell too, ends in a digest of the pair. */
function toolName(server: string, tool: string): string {
  const name = `mcp__${server}__${tool}`;
  if (/^[\w-]{1,64}$/.test(name) && !/__|_$/.test(server)) return name;
  const digest = createHash('sha256')
    .update(JSON.stringify([server, tool]))
    .digest('hex');
  return `${name.replace(/[^\w-]/g, '_').slice(0, 53)}_${digest.slice(0, 10)}`;
}

function toOutput({ content, structuredContent, isError = false }: CallToolResult): ToolOutput {
  if (content.length === 0) return { content: JSON.stringify(structuredContent) ?? '', isError };
  const blocks = content.map((block) => {
    if (block.type === 'image') return { t: 'image' as const, mime: block.mimeType, data: block.data };
    if (block.type === 'text') return { t: 'text' as const, text: block.text };
    const binary = block.type === 'audio' || (block.type === 'resource' && 'blob' in block.resource);
    return { t: 'text' as const, text: binary ? `[binary ${block.type} left out]` : JSON.stringify(block) };
  });
  return { content: blocks, isError };
}
