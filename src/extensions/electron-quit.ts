import { setImmediate } from 'node:timers/promises';
import { keepSessions } from '../host/keep-sessions.js';
import { basesOf } from '../host/registry.js';
import { FORCED_SHUTDOWN, shutdownRules, type ShutdownOptions } from '../host/shutdown-options.js';
import { runShutdown, type ShutdownReceipt } from '../host/shutdown.js';
import { callback, checkOptions, listOf, required, withMethods } from '../input/options.js';
import { onSessionEnd, type QuitEvent } from './electron-windows.js';
import { requireSomethingToClose } from '../host/something-to-close.js';

/** What is used of Electron's `app`. */
export interface ElectronApp {
  on(event: 'before-quit', listener: (event: QuitEvent) => void): unknown;
  removeListener(event: 'before-quit', listener: (event: QuitEvent) => void): unknown;
  quit(): void;
}

export type QuitChoice = 'wait' | 'force' | 'cancel';

export interface ElectronQuitOptions extends Omit<ShutdownOptions, 'force' | 'forceSignal'> {
  /** `BrowserWindow.getAllWindows()`, if there are any yet. Only windows hear that Windows is shutting down. */
  readonly windows?: readonly object[];
  /** Asked whenever the cleanup has not completed. Anything but `'wait'` or `'force'`, a throw included, cancels the quit. */
  readonly onIncomplete: (receipt: ShutdownReceipt) => QuitChoice | PromiseLike<QuitChoice>;
}

const { force: _force, forceSignal: _forceSignal, ...unforcedRules } = shutdownRules;
const windows = listOf(withMethods("Electron's window", 'on', 'removeListener'));

/**
 * Holds a quit, or Windows' shutdown or logout, until `shutdown` completes or the user chooses to force it. Returns an
 * uninstaller.
 */
export function installElectronQuit(app: ElectronApp, options: ElectronQuitOptions): () => void {
  withMethods("Electron's app", 'on', 'removeListener', 'quit')(app, 'installElectronQuit.app');
  checkOptions('installElectronQuit', options, { ...unforcedRules, windows, onIncomplete: required(callback) });
  requireSomethingToClose('installElectronQuit', options);
  const settings = keepSessions(options);
  let state: 'watching' | 'cleaning' | 'done' = 'watching';

  const onBeforeQuit = (event?: QuitEvent): void => {
    if (state === 'done') return;
    event?.preventDefault();
    if (state === 'cleaning') return;
    state = 'cleaning';
    void cleanUp(settings)
      .catch(() => false)
      .then((mayQuit) => {
        state = mayQuit ? 'done' : 'watching';
        if (mayQuit) app.quit();
        else for (const { state: hostState } of basesOf(options.hosts)) hostState.cancelClosing();
      });
  };
  app.on('before-quit', onBeforeQuit);
  const stopWatching = onSessionEnd(app, options.windows ?? [], onBeforeQuit);
  return () => {
    app.removeListener('before-quit', onBeforeQuit);
    stopWatching();
  };
}

async function cleanUp(options: ElectronQuitOptions): Promise<boolean> {
  for (;;) {
    const receipt = await runShutdown(options, { keepHostsUnlessDrained: true });
    // Electron ignores a `quit()` that comes while it is still handling the one that was prevented.
    await setImmediate();
    if (receipt.status === 'completed') return true;
    const choice = await options.onIncomplete(receipt);
    if (choice === 'wait') continue;
    if (choice !== 'force') return false;
    await runShutdown({ ...options, ...FORCED_SHUTDOWN });
    return true;
  }
}
