// In Electron, `import { app, dialog } from 'electron'` takes the place of the two stand-ins below.
import { EventEmitter } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { createSession } from '@tansr/sdk';
import { installElectronQuit } from '@tansr/sdk/extensions';

const app = Object.assign(new EventEmitter(), {
  quit() {
    let isPrevented = false;
    app.emit('before-quit', { preventDefault: () => (isPrevented = true) });
    console.log(isPrevented ? 'Quit is held.' : 'Quit.');
  },
});
const dialog = {
  async showMessageBox({ message, buttons }) {
    console.log(`${message} → ${buttons[0]}`);
    return { response: 0 };
  },
};

const session = await createSession();
void session.track(setTimeout(700), { name: 'memory extraction' });

installElectronQuit(app, {
  sessions: [session],
  timeoutMs: 500,
  async onIncomplete({ pendingWork }) {
    const message = `Still running: ${pendingWork.map(({ name }) => name.split('/').at(-1)).join(', ')}`;
    const { response } = await dialog.showMessageBox({ message, buttons: ['Wait', 'Quit anyway', 'Cancel'] });
    return ['wait', 'force', 'cancel'][response];
  },
});

app.quit();
