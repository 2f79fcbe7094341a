import { ISessionContext } from '@jupyterlab/apputils';
import { isCodeCellModel } from '@jupyterlab/cells';
import { IMimeBundle } from '@jupyterlab/nbformat';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

/** The messages are described in tfnbcheck/kernel/lab.py. */
const TARGET = 'tfnbcheck';
const PROTOCOL = 1;
// As an expression, this takes no cell number, enters no history and owns no output.
const LOAD = "get_ipython().extension_manager.load_extension('tfnbcheck')";

export type Status = { state: string; mark: string; text: string; title: string };
type Request = { fix?: true; report?: true };
type News = {
  tfnbcheck?: number;
  to?: string;
  status?: Status;
  outputs?: IMimeBundle[];
  unloaded?: true;
  restart?: true;
  copy?: string;
};

/** One notebook's connection to tfnbcheck in its kernel, through restarts and changes of kernel. */
export class Link {
  status: Status | null = null;
  outputs: IMimeBundle[] = [];
  readonly changed = new Signal<this, void>(this);
  readonly reported = new Signal<this, string>(this);

  private _comm: Kernel.IComm | null = null;
  private _ready = Promise.resolve();
  private _inView = false;
  private _waiting: Request = {};
  private _lost: Kernel.Status | null = null; // how a kernel that had tfnbcheck went, until the next is ready

  constructor(readonly notebook: NotebookPanel) {
    const session = notebook.sessionContext;
    session.iopubMessage.connect(this._onMessage, this);
    session.statusChanged.connect(this._onStatus, this);
    session.kernelChanged.connect(this._onKernel, this);
    // Closing the last view ends the connection first; closing one of two leaves it.
    session.disposed.connect(this._leave, this);
    notebook.disposed.connect(this._leave, this);
    this._onKernel();
  }

  private get _kernel(): Kernel.IKernelConnection | null {
    return this.notebook.sessionContext.session?.kernel ?? null;
  }

  /** Tell the kernel whether its panel is in view, so that it polls the GPU only then. */
  set inView(value: boolean) {
    if (value !== this._inView) {
      this._inView = value;
      this._send();
    }
  }

  /** For what the user asked: loads tfnbcheck if need be. Rejects with the reason if that fails. */
  async request(request: Request = {}): Promise<void> {
    this._waiting = { ...this._waiting, ...request };
    if (this._comm) {
      return this._send();
    }
    const kernel = this._kernel;
    if (!kernel || !(await isPython(kernel))) {
      throw new Error('This notebook has no Python kernel.');
    }
    const content = { code: '', silent: true, user_expressions: { loaded: LOAD } };
    const reply = (await kernel.requestExecute(content).done).content;
    const result = reply.status === 'ok' ? (reply.user_expressions.loaded as { evalue?: string }) : {};
    if (result.evalue) {
      this._waiting = {};
      throw new Error(`tfnbcheck did not load in this kernel: ${result.evalue}`);
    }
  }

  private _leave(): void {
    Signal.clearData(this);
    if (this._comm && !this._comm.isDisposed) {
      this._comm.send({ panel: false }); // the kernel lives on
      this._comm.dispose();
    }
  }

  private _send(): void {
    const comm = this._comm;
    this._ready.then(() => {
      if (comm && !comm.isDisposed) {
        comm.send({ panel: this._inView, ...this._waiting });
        this._waiting = {};
      }
    }, ignore);
  }

  private _attach(id: string): void {
    const kernel = this._kernel;
    if (kernel && !this._lost && !kernel.hasComm(id)) {
      const comm = (this._comm = kernel.createComm(TARGET, id));
      // A message sent before the comm has its subshell would wait for the running cell.
      const { subshellStarted } = comm as { subshellStarted?: Promise<void> };
      const parallel = kernel.supportsSubshells && kernel.commsOverSubshells !== 'disabled';
      this._ready = (parallel && subshellStarted) || Promise.resolve();
      this._send();
    }
  }

  private _detach(): void {
    this._comm?.dispose();
    this._comm = this.status = null;
    this.outputs = [];
    this.changed.emit();
  }

  /** After a reload of the page, the kernel may have nothing new to say, so ask whether tfnbcheck is there. */
  private async _find(): Promise<void> {
    const kernel = this._kernel;
    if (kernel && (await isPython(kernel))) {
      const { content } = await kernel.requestCommInfo({ target_name: TARGET });
      const [id] = content.status === 'ok' ? Object.keys(content.comms) : [];
      if (id && kernel === this._kernel) {
        this._attach(id);
      }
    }
  }

  private _onKernel(): void {
    this._lost = null;
    this._waiting = {};
    this._detach();
    this._find().catch(ignore);
  }

  /** A crash is announced as `restarting` and then `autorestarting`; a requested restart, as the first alone. */
  private _onStatus(_: ISessionContext, status: Kernel.Status): void {
    if (['restarting', 'autorestarting', 'dead'].includes(status)) {
      if (this._comm) {
        this._lost = 'restarting';
      }
      this._lost &&= status;
      this._detach();
    } else if (status === 'idle' && this._lost) {
      this._lost = null;
    }
  }

  private _onMessage(_: ISessionContext, message: KernelMessage.IMessage): void {
    if (KernelMessage.isCommMsgMsg(message) && (message.content.data as News)?.tfnbcheck === PROTOCOL) {
      this._onNews(message.content.comm_id, message.content.data as News);
    } else if (KernelMessage.isUpdateDisplayDataMsg(message)) {
      this._update(message.content);
    }
  }

  private _onNews(id: string, news: News): void {
    if (news.unloaded) {
      return this._detach();
    }
    this._attach(id);
    if (news.to && news.to !== this._kernel?.clientId) {
      return;
    }
    this.status = news.status ?? this.status;
    this.outputs = news.outputs ?? this.outputs;
    this.changed.emit();
    if (news.restart) {
      this._restart().catch(console.error);
    }
    if (news.copy) {
      this.reported.emit(news.copy);
    }
  }

  private async _restart(): Promise<void> {
    await this.notebook.sessionContext.restartKernel();
    await this.request();
  }

  /** A reloaded page has forgotten which output an update is for, so a card would stay red after its fix. */
  private _update({ data, metadata }: KernelMessage.IUpdateDisplayDataMsg['content']): void {
    const name = (metadata?.tfnbcheck as { name?: string } | undefined)?.name;
    for (const cell of name ? (this.notebook.model?.cells ?? []) : []) {
      for (let index = 0; isCodeCellModel(cell) && index < cell.outputs.length; index++) {
        const output = cell.outputs.get(index);
        const same = (output.metadata.tfnbcheck as { name?: string } | undefined)?.name === name;
        if (same && JSON.stringify(output.data) !== JSON.stringify(data)) {
          cell.outputs.set(index, { output_type: 'display_data', data, metadata });
        }
      }
    }
  }
}

async function isPython(kernel: Kernel.IKernelConnection): Promise<boolean> {
  return (await kernel.info).language_info?.name === 'python';
}

/** A restart cancels pending requests, and the user asked for none of these. */
function ignore(): void {}
