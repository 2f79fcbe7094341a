import { ISessionContext } from '@jupyterlab/apputils';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

/** The messages are described in tfnbcheck/kernel/lab.py. */
export const PROTOCOL = 2;
const TARGET = 'tfnbcheck';
const REQUEST = 'tfnbcheck_request';
// As an expression, this takes no cell number, enters no history and owns no output.
const LOAD = "get_ipython().extension_manager.load_extension('tfnbcheck')";

export type Status = {
  framework: string;
  state: string;
  mark: string;
  text: string;
  title: string;
  read_at: number | null;
};
type Command = { fix?: true; report?: true };
type Input = { click: string; label: string } | { enter: string; value: string | boolean };
type News = {
  tfnbcheck?: number;
  to?: string;
  status?: Status | null;
  parts?: Record<string, string | null>;
  waiting?: boolean;
  pages?: string[];
  notice?: string;
  unloaded?: true;
  heard?: true;
  restart?: true;
  copy?: string;
};

/** One notebook's connection to tfnbcheck in its kernel, through restarts and changes of kernel. */
export class Link {
  status: Status | null = null;
  /** A busy kernel cannot say that it lacks tfnbcheck, so that stays `unknown` until it is free. */
  presence: 'unknown' | 'absent' | 'loading' | 'loaded' = 'unknown';
  /** Input that the kernel has not confirmed yet. */
  unheard = 0;
  readonly parts = new Map<string, string>();
  readonly changed = new Signal<this, void>(this);
  readonly reported = new Signal<this, string>(this);
  readonly noticed = new Signal<this, string>(this);

  private _views = new Map<object, { name: string; isWatched: boolean }>();
  private _commands: Command = {}; // until tfnbcheck is there to take them
  private _isClickWaiting = false;

  constructor(private _session: ISessionContext) {
    _session.iopubMessage.connect(this._onMessage, this);
    _session.statusChanged.connect(this._onStatus, this);
    _session.kernelChanged.connect(this._onKernel, this);
    _session.connectionStatusChanged.connect(this._onConnection, this);
    _session.disposed.connect(this.leave, this);
    this._onKernel();
  }

  private get _kernel(): Kernel.IKernelConnection | null {
    return this._session.session?.kernel ?? null;
  }

  /** By the kernel's specification, since a busy kernel cannot be asked. */
  get isPython(): boolean {
    const spec = this._session.specsManager.specs?.kernelspecs[this._kernel?.name ?? ''];
    return this.presence === 'loaded' || /^python/i.test(spec?.language ?? '');
  }

  /** The kernel sends the views that have a place on the page, and polls the GPU only for those on screen. */
  show(place: object, name: string, isWatched: boolean): void {
    const before = this._views.get(place);
    this._views.set(place, { name, isWatched });
    if (before?.name !== name || before.isWatched !== isWatched) {
      this._send();
    }
  }

  hide(place: object): void {
    if (this._views.delete(place)) {
      this._send();
    }
  }

  /** The page or the notebook closes, and the kernel lives on. */
  leave(): void {
    this._send({ gone: true });
  }

  operate(input: Input): void {
    this.unheard++;
    this._send(input);
    this.changed.emit();
  }

  /** For what the user asked: loads tfnbcheck if need be. Rejects with the reason if that fails. */
  async command(command: Command = {}): Promise<void> {
    const kernel = this._kernel;
    if (this.presence === 'loaded') {
      return this._send(command);
    }
    if (!kernel || !this.isPython) {
      throw new Error('This notebook has no Python kernel.');
    }
    this._commands = { ...this._commands, ...command };
    this._become('loading');
    const content = { code: '', silent: true, user_expressions: { loaded: LOAD } };
    const { content: reply } = await kernel.requestExecute(content).done.catch(() => {
      throw new Error('The kernel stopped before tfnbcheck could load.');
    });
    const result = reply.status === 'ok' ? (reply.user_expressions.loaded as { evalue?: string }) : null;
    if (this.presence === 'loading' && (!result || result.evalue)) {
      this._commands = {};
      this._become('absent');
      throw new Error(`tfnbcheck did not load in this kernel: ${result?.evalue ?? 'the cell before it failed.'}`);
    }
  }

  /** On the control channel, which a running cell does not hold up. No other kernel would know the message. */
  private _send(request: object = {}): void {
    const kernel = this._kernel;
    if (this.presence !== 'loaded' || !kernel || kernel.isDisposed) {
      return;
    }
    const views = [...this._views.values()];
    const shown = views.map(view => view.name);
    const watched = views.filter(view => view.isWatched).map(view => view.name);
    const content = { data: { tfnbcheck: PROTOCOL, has_news: true, shown, watched, ...request } };
    const options = { msgType: REQUEST, channel: 'control', session: kernel.clientId, content };
    const message = KernelMessage.createMessage(options as never) as unknown as KernelMessage.IControlMessage;
    kernel.sendControlMessage(message, false).dispose();
  }

  private _become(presence: Link['presence']): void {
    this.presence = presence;
    this.changed.emit();
  }

  private _attach(): void {
    this._become('loaded');
    this._send({ has_news: false, ...this._commands });
    this._commands = {};
  }

  private _detach(presence: Link['presence']): void {
    if (this._isClickWaiting || this.unheard) {
      this.noticed.emit('tfnbcheck stopped before it could act on your click. Nothing was changed.');
    }
    this._isClickWaiting = false;
    this.unheard = 0;
    this.status = null;
    this.parts.clear();
    this._become(presence);
  }

  /** An idle kernel has nothing new to say, so ask whether tfnbcheck is there. A busy one says so by itself. */
  private async _find(): Promise<void> {
    const kernel = this._kernel;
    await this._session.specsManager.ready;
    if (kernel && this.isPython) {
      const { content } = await kernel.requestCommInfo({ target_name: TARGET });
      const isThere = content.status === 'ok' && Object.keys(content.comms).length > 0;
      if (kernel !== this._kernel) {
        return;
      }
      if (isThere && (this.presence === 'unknown' || this.presence === 'loading')) {
        this._attach(); // a command may have come first, and loading it again brings no news
      } else if (this.presence === 'unknown') {
        this._become('absent');
      }
    }
  }

  private _onKernel(): void {
    this._commands = {};
    this._detach('unknown');
    this._find().catch(ignore);
  }

  /** News may have been lost while the connection was down, and so may the kernel. */
  private _onConnection(_: ISessionContext, status: Kernel.ConnectionStatus): void {
    if (status === 'connected' && this.presence !== 'loading') {
      this._isClickWaiting = false;
      this.unheard = 0;
      this._onKernel();
    }
  }

  private _onStatus(_: ISessionContext, status: Kernel.Status): void {
    if (['restarting', 'autorestarting', 'dead'].includes(status)) {
      this._commands = {};
      this._detach('absent');
    }
  }

  private _onMessage(_: ISessionContext, message: KernelMessage.IMessage): void {
    const news = KernelMessage.isCommMsgMsg(message) ? (message.content.data as News) : null;
    const page = this._kernel?.clientId ?? '';
    if (news?.tfnbcheck !== PROTOCOL || (news.to && news.to !== page) || this._kernel?.status === 'restarting') {
      return;
    }
    if (news.unloaded) {
      return this._detach('absent');
    }
    if (this.presence !== 'loaded') {
      this._attach();
    } else if (news.pages && !news.pages.includes(page)) {
      this._send();
    }
    this._take(news);
  }

  private _take(news: News): void {
    this.status = news.status === undefined ? this.status : news.status;
    this._isClickWaiting = news.waiting ?? this._isClickWaiting;
    for (const [name, markup] of Object.entries(news.parts ?? {})) {
      markup === null ? this.parts.delete(name) : this.parts.set(name, markup);
    }
    if (news.heard) {
      this.unheard = Math.max(0, this.unheard - 1);
    }
    this.changed.emit();
    if (news.notice) {
      this.noticed.emit(news.notice);
    }
    if (news.copy) {
      this.reported.emit(news.copy);
    }
    if (news.restart) {
      this._restart().catch(console.error);
    }
  }

  private async _restart(): Promise<void> {
    this._isClickWaiting = false;
    await this._session.restartKernel();
    await this.command();
  }
}

/** A restart cancels pending requests, and the user asked for none of these. */
function ignore(): void {}
