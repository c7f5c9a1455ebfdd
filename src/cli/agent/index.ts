import { InvalidArgumentError, Option, type Command } from 'commander';
import { addDataOptions } from '../data-options.js';
import type { AgentOptions } from './assembly.js';
import type { ChatOptions } from './chat.js';
import type { RunOptions } from './run.js';
import type { ServeOptions } from './serve.js';

/** The commands that talk to a model. Each loads its code only when it runs. */
export function addAgentCommands(program: Command): void {
  addAgentCommand(program, 'run', 'answer one prompt, without asking anything')
    .argument('<prompt>', 'the prompt, or - to read it from standard input')
    .option('--resume <id>', 'go on with a stored session')
    .addOption(new Option('--session <id>', 'go on with this session, or create it').conflicts('resume'))
    .option('--json', 'print each event as a line of JSON, and last a result')
    .action(async (prompt: string, options: RunOptions) => (await import('./run.js')).run(prompt, options));

  addAgentCommand(program, 'chat', 'hold a conversation in the terminal')
    .option('--resume <id>', 'go on with a stored session')
    .addOption(new Option('--session <id>', 'go on with this session, or create it').conflicts('resume'))
    .action(async (options: ChatOptions) => (await import('./chat.js')).chat(options));

  addAgentCommand(
    program,
    'acp',
    "be an editor's agent: the Agent Client Protocol on standard input and output",
  ).action(async (options: AgentOptions) => (await import('./acp/agent.js')).acp(options));

  addAgentCommand(program, 'serve', 'serve sessions over HTTP, to callers with the bearer token in TANSR_SERVE_TOKEN')
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--port <port>', 'the port; 0 takes a free one', wholeNumber(0, 65_535), 8787)
    .option('--grace-ms <ms>', 'how long running turns may go on after a signal', wholeNumber(0, 3_600_000), 10_000)
    .action(async (options: ServeOptions) => (await import('./serve.js')).serve(options));
}

function addAgentCommand(program: Command, name: string, description: string): Command {
  const command = program.command(name).description(description);
  addDataOptions(command);
  return command
    .addOption(new Option('--model-url <url>', 'an OpenAI-compatible endpoint').env('TANSR_BASE_URL'))
    .addOption(new Option('--model <name>', "the model's name").env('TANSR_MODEL'))
    .option('--system <text>', 'the system prompt')
    .option('--mcp-config <file>', 'a JSON file with "mcpServers"')
    .option('--allow-tools', 'run tools that are not read-only, without asking')
    .option('--allow-tool <name>', 'the same for one tool; may be repeated', collect)
    .option('--max-turns <count>', 'the most model requests for one prompt (default: 100)', wholeNumber(1, 1_000_000))
    .addHelpText('after', "\nThe endpoint's key comes from TANSR_TOKEN.");
}

function collect(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

function wholeNumber(least: number, most: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}
