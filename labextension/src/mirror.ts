import { IRenderMime } from '@jupyterlab/rendermime';
import { Widget } from '@lumino/widgets';

import { Link, PROTOCOL } from './link';

export const MIME_TYPE = `application/vnd.tfnbcheck.view.v${PROTOCOL}+json`;
const FOCUSABLE = 'button, input, summary, [tabindex]';

/** Shows one of the kernel's views, and sends back clicks. With no kernel behind it, it shows nothing. */
export class Mirror extends Widget implements IRenderMime.IRenderer {
  private _markup = new WeakMap<Element, string>();
  private _isOnScreen = false;
  private _observer = new IntersectionObserver(entries => {
    this._isOnScreen = entries[entries.length - 1].isIntersecting;
    this._announce();
  });

  constructor(private _link: Link) {
    super();
    this.addClass('tfnb-mirror');
    this.node.addEventListener('click', event => this._onClick(event));
    this.node.addEventListener('input', event => this._onInput(event));
    document.addEventListener('visibilitychange', this._announce);
    this._observer.observe(this.node);
    _link.changed.connect(this._draw, this);
  }

  set view(name: string) {
    this.node.dataset.part = name;
    this._announce();
    this._draw();
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.view = String((model.data[MIME_TYPE] as { view?: string } | null)?.view);
  }

  dispose(): void {
    document.removeEventListener('visibilitychange', this._announce);
    this._observer.disconnect();
    this._link.hide(this);
    super.dispose();
  }

  private _announce = (): void => {
    if (this.node.dataset.part && !this.isDisposed) {
      this._link.show(this, this.node.dataset.part, this._isOnScreen && !document.hidden);
    }
  };

  private _onClick(event: MouseEvent): void {
    const button = (event.target as Element).closest('[data-click]');
    if (button && event.detail < 2) {
      this._link.operate({ click: partOf(button), label: button.textContent ?? '' });
    }
  }

  private _onInput(event: Event): void {
    const field = event.target as HTMLInputElement;
    if (field.matches('[data-set]')) {
      this._link.operate({ enter: partOf(field), value: field.type === 'checkbox' ? field.checked : field.value });
    }
  }

  /** The keyboard keeps its place: on the same element, the one that replaces it, or the nearest part that is left. */
  private _draw(): void {
    this.toggleClass('tfnb-busy', this._link.unheard > 0);
    const focused = document.activeElement;
    const around: HTMLElement[] = [];
    for (let node = focused; node && this.node.contains(node); node = node.parentElement) {
      around.push(node as HTMLElement);
    }
    const part = around.find(node => node.dataset.part);
    const index = [...(part?.querySelectorAll(FOCUSABLE) ?? [])].indexOf(focused!);
    this._fill(this.node);
    const left = around.find(node => node.isConnected && node.offsetHeight > 0);
    if (left && document.activeElement !== focused) {
      const next = (left === part && left.querySelectorAll<HTMLElement>(FOCUSABLE)[index]) || left;
      if (!next.matches(FOCUSABLE)) {
        next.tabIndex = -1;
      }
      next.focus({ preventScroll: true });
    }
  }

  /** A part that has not changed is left alone, and so is a field in which the user types. */
  private _fill(node: HTMLElement): void {
    const markup = this._link.parts.get(node.dataset.part ?? '') ?? '';
    const isTyping = markup && node.querySelector(':scope > label > [data-set]:focus');
    if (markup !== this._markup.get(node) && !isTyping) {
      const before = new Map(innerParts(node).map(part => [part.dataset.part, part]));
      const open: unknown[] = [...node.querySelectorAll('details[open] > summary')].map(title => title.textContent);
      this._markup.set(node, markup);
      node.innerHTML = markup;
      node.querySelectorAll('details').forEach(fold => (fold.open = open.includes(fold.firstChild!.textContent)));
      innerParts(node).forEach(place => place.replaceWith(before.get(place.dataset.part) ?? place));
    }
    innerParts(node).forEach(part => this._fill(part));
  }
}

function innerParts(node: Element): HTMLElement[] {
  return [...node.querySelectorAll<HTMLElement>(':scope > [data-part]')];
}

function partOf(control: Element): string {
  return control.closest<HTMLElement>('[data-part]')!.dataset.part!;
}
