import { Widget } from '@lumino/widgets';

import { Status } from './link';

/** The verdict, as a button that opens the panel. Hidden until tfnbcheck has one. */
export class StatusItem extends Widget {
  private _shown: Status | null | undefined;

  constructor(open: () => void) {
    super({ tag: 'button' });
    this.addClass('tfnb-status');
    this.node.addEventListener('click', open);
    this.hide();
  }

  set status(status: Status | null | undefined) {
    this.setHidden(!status);
    if (status && status !== this._shown) {
      const mark = document.createElement('span');
      mark.textContent = status.mark;
      const text = status.read_at ? `${status.text} at ${clock(status.read_at)}` : status.text;
      const age = status.read_at ? ' The memory figure is from then. Open the panel for a fresh one.' : '';
      this.node.replaceChildren(mark, text);
      this.node.dataset.state = status.state;
      this.node.title = `${status.title}.${age}`;
      this.node.setAttribute('aria-label', `${text}. ${status.title}. Show the panel`);
    }
    this._shown = status;
  }
}

/** In the user's time zone, which the kernel does not know. */
function clock(seconds: number): string {
  return new Date(seconds * 1000).toLocaleTimeString([], { hour: 'numeric', minute: '2-digit' });
}
