import { IMimeBundle } from '@jupyterlab/nbformat';
import { MimeModel } from '@jupyterlab/rendermime';
import { Signal } from '@lumino/signaling';
import { Panel, Widget } from '@lumino/widgets';

import { Link } from './link';

const NOT_LOADED = 'Run %load_ext tfnbcheck in a notebook to see whether TensorFlow will use the GPU.';

/** Shows the outputs that the active notebook's kernel sends, with that notebook's renderers. */
export class Side extends Panel {
  private _link: Link | undefined;
  private _shown = new Map<string, Widget>();

  constructor() {
    super();
    this.id = 'tfnbcheck-side';
    this.addClass('tfnb-side');
    this.title.caption = 'TensorFlow GPU';
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', this.title.caption);
  }

  set link(link: Link | undefined) {
    if (link === this._link) {
      return;
    }
    if (this._link) {
      this._link.inView = false;
      Signal.disconnectBetween(this._link, this);
    }
    this._link = link;
    link?.changed.connect(this.update, this);
    this.update();
  }

  protected onAfterAttach(): void {
    this.update();
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onAfterHide(): void {
    this.update();
  }

  /** An output that has not changed keeps its widget, and so its focus and its open sections. */
  protected onUpdateRequest(): void {
    if (this._link) {
      this._link.inView = this.isVisible;
    }
    const outputs = this._link?.outputs.length ? this._link.outputs : [{}];
    const wanted = new Map(outputs.map(data => [JSON.stringify(data), data]));
    for (const [key, widget] of this._shown) {
      if (!wanted.has(key)) {
        widget.dispose();
        this._shown.delete(key);
      }
    }
    [...wanted].forEach(([key, data], index) => {
      const widget = this._shown.get(key) ?? this._render(data);
      this._shown.set(key, widget);
      this.insertWidget(index, widget);
    });
  }

  private _render(data: IMimeBundle): Widget {
    const rendermime = this._link?.notebook.content.rendermime;
    const type = rendermime?.preferredMimeType(data, 'any');
    if (!rendermime || !type) {
      const note = new Widget();
      note.node.textContent = NOT_LOADED;
      return note;
    }
    const renderer = rendermime.createRenderer(type);
    renderer.renderModel(new MimeModel({ data, trusted: true })).catch(console.error);
    return renderer;
  }
}
