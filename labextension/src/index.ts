import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { Clipboard, ICommandPalette, Notification } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IStatusBar } from '@jupyterlab/statusbar';
import { LabIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { crashPlugin } from './crash';
import { Link, Status } from './link';
import { Side } from './side';

const OPEN = 'tfnbcheck:open';
const ICON = new LabIcon({
  name: 'tfnbcheck:chip',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16"><path class="jp-icon3" fill="#616161" ' +
    'fill-rule="evenodd" d="M5 5h3V2h2v3h4V2h2v3h3v3h3v2h-3v4h3v2h-3v3h-3v3h-2v-3h-4v3H8v-3H5v-3H2v-2h3v-4H2V8h3z' +
    'M7 7v10h10V7zM9.5 9.5h5v5h-5z"/></svg>'
});

/** The verdict, as a button that opens the panel. Hidden until tfnbcheck has one. */
class StatusItem extends Widget {
  constructor(open: () => void) {
    super({ tag: 'button' });
    this.addClass('tfnb-status');
    this.node.addEventListener('click', open);
    this.hide();
  }

  set status(status: Status | null | undefined) {
    this.setHidden(!status);
    if (status) {
      const mark = document.createElement('span');
      mark.textContent = status.mark;
      this.node.replaceChildren(mark, status.text);
      this.node.dataset.state = status.state;
      this.node.title = status.title;
      this.node.setAttribute('aria-label', `${status.text}. ${status.title}. Show the panel`);
    }
  }
}

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  statusBar: IStatusBar | null,
  palette: ICommandPalette | null
): void {
  // Two views of one notebook share a kernel connection, and so a link.
  const links = new WeakMap<object, Link>();
  const active = () => (notebooks.currentWidget ? links.get(notebooks.currentWidget.context) : undefined);
  const item = new StatusItem(() => app.commands.execute(OPEN));
  const side = new Side();
  side.title.icon = ICON;

  window.addEventListener('pagehide', () => (side.link = undefined));

  const refresh = () => {
    item.status = active()?.status;
    side.link = active();
  };

  const adopt = (notebook: NotebookPanel) => {
    const link = links.get(notebook.context);
    if (!link || link.notebook.isDisposed) {
      const fresh = new Link(notebook);
      links.set(notebook.context, fresh);
      fresh.changed.connect(refresh);
      fresh.reported.connect((_, report) => {
        Clipboard.copyToSystem(report);
        Notification.success('The report is on the clipboard.', { autoClose: 3000 });
      });
    }
  };
  notebooks.widgetAdded.connect((_, notebook) => adopt(notebook));
  notebooks.currentChanged.connect((_, notebook) => {
    if (notebook) {
      adopt(notebook);
      if (!statusBar) {
        notebook.toolbar.insertBefore('kernelName', 'tfnbcheck', item); // Notebook 7, with one notebook a page
      }
    }
    refresh();
  });
  statusBar?.registerStatusItem('tfnbcheck', { item, align: 'left', rank: 10, isActive: () => !!active()?.status });

  const commands = [
    { id: OPEN, label: 'Show TensorFlow GPU Panel', request: {}, opens: true },
    { id: 'tfnbcheck:fix', label: 'Fix TensorFlow GPU Problems in This Kernel', request: { fix: true }, opens: true },
    { id: 'tfnbcheck:report', label: 'Copy TensorFlow GPU Report', request: { report: true }, opens: false }
  ] as const;
  for (const { id, label, request, opens } of commands) {
    app.commands.addCommand(id, {
      label,
      describedBy: { args: { type: 'object', properties: {} } },
      isEnabled: () => !!active(),
      execute: async () => {
        if (opens) {
          if (!side.parent) {
            app.shell.add(side, 'right', { rank: 500 });
          }
          app.shell.activateById(side.id);
        }
        await active()
          ?.request(request)
          .catch((error: Error) => Notification.error(error.message, { autoClose: 8000 }));
      }
    });
    palette?.addItem({ command: id, category: 'TensorFlow' });
  }
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'tfnbcheck:plugin',
  description: 'Shows whether TensorFlow will use the GPU, restarts with a fix, and explains a dead kernel.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IStatusBar, ICommandPalette],
  activate
};

export default [plugin, crashPlugin];
