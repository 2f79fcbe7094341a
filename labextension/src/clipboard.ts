import { Dialog, Notification, showDialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

/** A browser lets a page copy for about five seconds after a key or a click. Later, the user may have copied more. */
const JUST_ASKED = 4000;

/** Copy a report that was asked for at this time, or else offer to. */
export function deliver(report: string, askedAt: number): void {
  if (performance.now() - askedAt < JUST_ASKED) {
    void copy(report);
  } else {
    const actions = [{ label: 'Copy', callback: () => void copy(report) }];
    Notification.info('The report is ready.', { actions, autoClose: false });
  }
}

/** A page served over plain HTTP has no clipboard, and any may be refused it. Then the text is shown, selected. */
async function copy(report: string): Promise<void> {
  try {
    await navigator.clipboard.writeText(report);
    Notification.success('The report is on the clipboard.', { autoClose: 3000 });
  } catch {
    const node = Object.assign(document.createElement('textarea'), { value: report, readOnly: true, rows: 16 });
    node.className = 'tfnb-to-copy';
    node.setAttribute('aria-label', 'The report');
    node.addEventListener('focus', () => node.select());
    await showDialog({
      title: 'Copy the report with Ctrl+C, or ⌘C',
      body: new Widget({ node: wrapped(node) }),
      focusNodeSelector: 'textarea',
      buttons: [Dialog.okButton({ label: 'Close' })]
    });
  }
}

function wrapped(node: HTMLElement): HTMLElement {
  const box = document.createElement('div');
  box.append(node);
  return box;
}
