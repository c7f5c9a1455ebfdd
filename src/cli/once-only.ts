import type { Command } from 'commander';

/** Commander keeps the last of two values, so `--end-user bob --end-user dee` would pass over bob in silence. */
export function refuseRepeatedOptions(command: Command): void {
  for (const option of command.options.filter(({ required, optional }) => required || optional)) {
    let times = 0;
    command.on(`option:${option.name()}`, () => {
      const isList = Array.isArray(command.getOptionValue(option.attributeName()));
      if ((times += 1) > 1 && !isList) command.error(`error: option '${option.flags}' may be given only once`);
    });
  }
}
