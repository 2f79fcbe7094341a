import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, Notification } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IStatusBar } from '@jupyterlab/statusbar';
import { LabIcon } from '@jupyterlab/ui-components';

import { deliver } from './clipboard';
import { crashPlugin } from './crash';
import { Link } from './link';
import { MIME_TYPE, Mirror } from './mirror';
import { Side } from './side';
import { StatusItem } from './status';
import { applyUpdate } from './updates';

const OPEN = 'tfnbcheck:open';
const WAS_OPEN = 'tfnbcheck:side'; // in the storage of this browser tab, which outlasts a reload
const RANK = -100; // ahead of ipywidgets, which has -10
const ICON = new LabIcon({
  name: 'tfnbcheck:chip',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16"><path class="jp-icon3" fill="#616161" ' +
    'fill-rule="evenodd" d="M5 5h3V2h2v3h4V2h2v3h3v3h3v2h-3v4h3v2h-3v3h-3v3h-2v-3h-4v3H8v-3H5v-3H2v-2h3v-4H2V8h3z' +
    'M7 7v10h10V7zM9.5 9.5h5v5h-5z"/></svg>'
});

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  statusBar: IStatusBar | null,
  palette: ICommandPalette | null
): void {
  // Two views of one notebook share a context, and so a link.
  const links = new Map<object, Link>();
  const active = () => (notebooks.currentWidget ? links.get(notebooks.currentWidget.context) : undefined);
  const item = new StatusItem(() => app.commands.execute(OPEN));
  const side = new Side();
  side.title.icon = ICON;
  let askedAt = 0;

  const refresh = () => {
    item.status = active()?.status;
    side.link = active();
  };

  const openSide = () => {
    if (!side.parent) {
      app.shell.add(side, 'right', { rank: 500 });
    }
    app.shell.activateById(side.id);
  };

  const linkFor = ({ context }: NotebookPanel): Link => {
    if (!links.has(context)) {
      const link = new Link(context.sessionContext);
      links.set(context, link);
      link.changed.connect(refresh);
      link.reported.connect((_, report) => deliver(report, askedAt));
      link.noticed.connect((_, words) => Notification.warning(words, { autoClose: false }));
      context.sessionContext.iopubMessage.connect((_, message) => applyUpdate(context.model, message));
      context.disposed.connect(() => links.delete(context));
    }
    return links.get(context)!;
  };

  // This runs before any output is drawn. The type is safe because what it shows comes from the kernel, not the file.
  app.docRegistry.addWidgetExtension('Notebook', {
    createNew: (notebook: NotebookPanel) => {
      const link = linkFor(notebook);
      const createRenderer = () => new Mirror(link);
      notebook.content.rendermime.addFactory({ safe: true, mimeTypes: [MIME_TYPE], createRenderer }, RANK);
    }
  });
  notebooks.currentChanged.connect((_, notebook) => {
    if (notebook && !statusBar) {
      notebook.toolbar.insertBefore('kernelName', 'tfnbcheck', item); // Notebook 7, with one notebook a page
    }
    refresh();
  });
  statusBar?.registerStatusItem('tfnbcheck', { item, align: 'left', rank: 10, isActive: () => !!active()?.status });

  window.addEventListener('pagehide', () => {
    links.forEach(link => link.leave());
    sessionStorage.setItem(WAS_OPEN, String(side.isVisible));
  });
  void app.restored.then(() => sessionStorage.getItem(WAS_OPEN) === 'true' && openSide());

  const commands = [
    { id: OPEN, label: 'Show % GPU Panel', command: {} },
    { id: 'tfnbcheck:fix', label: 'Fix % GPU Problems in This Kernel', command: { fix: true } },
    { id: 'tfnbcheck:report', label: 'Copy % GPU Report', command: { report: true } }
  ] as const;
  for (const { id, label, command } of commands) {
    app.commands.addCommand(id, {
      label: () => label.replace('%', active()?.status?.framework ?? 'TensorFlow'),
      describedBy: { args: { type: 'object', properties: {} } },
      isEnabled: () => !!active()?.isPython,
      execute: async () => {
        const link = active();
        if (!link?.isPython) {
          return;
        }
        if ('report' in command) {
          askedAt = performance.now();
        }
        if (!('report' in command) || link.presence !== 'loaded') {
          openSide(); // it says what the command waits for
        }
        await link.command(command).catch((error: Error) => Notification.error(error.message, { autoClose: 8000 }));
      }
    });
    palette?.addItem({ command: id, category: 'tfnbcheck' });
  }
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'tfnbcheck:plugin',
  description: 'Shows whether a notebook will use the GPU, and restarts its kernel with a fix.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IStatusBar, ICommandPalette],
  activate
};

export default [plugin, crashPlugin];
