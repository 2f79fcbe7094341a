import { Signal } from '@lumino/signaling';
import { Panel, Widget } from '@lumino/widgets';

import { Link } from './link';
import { Mirror } from './mirror';

const NOTES = {
  unknown: 'Waiting for the kernel to answer…',
  absent: 'Run %load_ext tfnbcheck in this notebook to see whether it will use the GPU.',
  loading: 'Loading tfnbcheck. If a cell is running, this waits until it ends.',
  loaded: 'Looking at this environment…'
};
const NO_PYTHON = 'This panel is for notebooks with a Python kernel.';

/** Shows the side view of the active notebook's kernel, or else why there is none. */
export class Side extends Panel {
  private _link: Link | undefined;
  private _mirror: Mirror | undefined;
  private _note = new Widget();

  constructor() {
    super();
    this.id = 'tfnbcheck-side';
    this.addClass('tfnb-side');
    this.node.setAttribute('role', 'region');
    this.node.tabIndex = -1;
    this._note.node.setAttribute('role', 'status');
    this.addWidget(this._note);
  }

  set link(link: Link | undefined) {
    if (link !== this._link) {
      if (this._link) {
        Signal.disconnectBetween(this._link, this);
      }
      this._link = link;
      link?.changed.connect(this._draw, this);
      this._close();
      this._draw();
    }
  }

  protected onActivateRequest(): void {
    this.node.focus();
  }

  protected onAfterAttach(): void {
    this._draw();
  }

  protected onAfterShow(): void {
    this._draw();
  }

  protected onAfterHide(): void {
    this._close();
  }

  private _close(): void {
    this._mirror?.dispose();
    this._mirror = undefined;
  }

  private _draw(): void {
    const link = this._link;
    if (link && this.isVisible && !this._mirror) {
      this._mirror = new Mirror(link);
      this._mirror.view = 'side';
      this.addWidget(this._mirror);
    }
    const note = link?.parts.has('side') ? '' : link?.isPython ? NOTES[link.presence] : NO_PYTHON;
    if (note !== this._note.node.textContent) {
      this._note.node.textContent = note;
    }
    this.title.caption = `${link?.status?.framework ?? ''} GPU`.trim();
    this.node.setAttribute('aria-label', this.title.caption);
  }
}
