import { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { IStateDB } from '@jupyterlab/statedb';
import { Signal } from '@lumino/signaling';

import { Memory } from './crash-memory';
import { findCell, Place, placeNotice } from './crash-place';

// As an expression, this takes no cell number and enters no history. The other end is kernel/crash_notice.py.
const ask = (isUnasked: boolean) =>
  "__import__('importlib').import_module('tfnbcheck.kernel.extension')" +
  `.tell_of_crash(get_ipython(), ${isUnasked ? 'True' : 'False'})`;
const LOADS = /load_ext(ension)?\W+tfnbcheck\b/;
const FIRST_WAIT = 3000; // milliseconds for a new kernel to answer. It grows with each try
const TRIES = 8;

/** Follows one kernel through its restarts. When a process that had tfnbcheck has gone, it asks the next one why. */
class Witness {
  private _process: string | undefined; // the one that answered last
  private _watched: string | undefined; // the process in which this page has seen tfnbcheck
  private _ending: 'restarting' | 'autorestarting' | null = null; // how this page saw the last process go
  private _deaths = 0;
  private _heard = 0; // messages from the kernel
  private _requests = new Map<unknown, string>(); // the last of each cell, by the cell's id
  private _checks = Promise.resolve();

  constructor(
    private _kernel: Kernel.IKernelConnection,
    private _memory: Memory,
    private _notebook: () => NotebookPanel | undefined
  ) {
    _kernel.anyMessage.connect(this._onMessage, this);
    _kernel.iopubMessage.connect(this._onOutput, this);
    _kernel.statusChanged.connect(this._onStatus, this);
    _kernel.disposed.connect(() => Signal.clearData(this));
    if (_kernel.connectionStatus === 'connected') {
      _kernel.requestKernelInfo().catch(ignore); // it may have answered the page's own request already
    }
  }

  private _onMessage(_: unknown, { msg, direction }: Kernel.IAnyMessageArgs): void {
    const { msg_id: id, msg_type: type, session: process } = msg.header;
    this._heard += Number(direction === 'recv');
    if (type === 'execute_request') {
      this._requests.set(msg.metadata.cellId, id);
      // A kernel that dies at once may take its greeting with it.
      if (this._process && LOADS.test(JSON.stringify(msg.content))) {
        this._watch(this._process);
      }
    } else if (type === 'kernel_info_reply') {
      // A page asks for this each time that it connects: after a crash, a reload, or a night without network.
      this._process = process;
      this._checks = this._checks.then(() => this._check(process)).catch(ignore);
    } else if (direction === 'recv' && isOurs(msg)) {
      this._watch(process);
    }
  }

  private _watch(process: string): void {
    if (process !== this._watched) {
      this._watched = process;
      this._checks = this._checks.then(() => this._check(process)).catch(ignore);
      this._checks = this._checks.then(() => this._memory.set(this._kernel.id, process));
    }
  }

  private async _check(process: string): Promise<void> {
    const [watched, ending] = [await this._memory.get(this._kernel.id), this._ending];
    if (watched === process) {
      return;
    }
    this._ending = null;
    if (watched) {
      this._memory.set(this._kernel.id, null);
    }
    if (watched && ending !== 'restarting') {
      const user_expressions = { notice: ask(ending === 'autorestarting') };
      this._kernel.requestExecute({ code: '', silent: true, user_expressions }).done.catch(ignore);
    }
  }

  /** A crash is announced as `restarting` and then `autorestarting`; a requested restart, as the first alone. */
  private _onStatus(_: unknown, status: Kernel.Status): void {
    if (status === 'restarting' || status === 'autorestarting') {
      this._ending = status;
      this._process = undefined;
    }
    if (status === 'autorestarting') {
      this._reachNextKernel(++this._deaths).catch(ignore);
    }
  }

  /**
   * Jupyter gives new ports to a kernel that died in its first ten seconds, and the page often reconnects too early,
   * to the old ones. It would then wait for ever. A page that has heard anything from the new kernel is left alone.
   */
  private async _reachNextKernel(death: number): Promise<void> {
    const heard = this._heard;
    const isWatched = await this._memory.get(this._kernel.id);
    for (let tries = 1; isWatched && tries <= TRIES; tries++) {
      await new Promise(resolve => setTimeout(resolve, FIRST_WAIT * tries));
      if (death !== this._deaths || this._ending !== 'autorestarting') {
        return;
      }
      if (this._heard === heard) {
        this._kernel.reconnect().catch(ignore);
      } else {
        this._kernel.requestKernelInfo().catch(ignore);
      }
    }
  }

  /** The kernel tells of a crash once, to the page that asks first. That may be a tab at which nobody looks. */
  private _onOutput(_: unknown, message: KernelMessage.IIOPubMessage): void {
    if (!KernelMessage.isDisplayDataMsg(message)) {
      return;
    }
    const { data, metadata, transient } = message.content;
    const place = (transient as { tfnbcheck_crash?: Place } | undefined)?.tfnbcheck_crash;
    const notebook = place && this._notebook();
    if (!place || !notebook) {
      return;
    }
    const notice = { output_type: 'display_data' as const, data, metadata };
    const request = message.parent_header as Partial<KernelMessage.IHeader>;
    if (request.session === this._kernel.clientId) {
      placeNotice(notebook, notice, place, [...this._requests].find(([, id]) => id === request.msg_id)?.[0]);
    } else if (!notebook.model?.collaborative && findCell(notebook, place)) {
      placeNotice(notebook, notice, place, undefined); // a shared model gets it from the other page
    }
  }
}

/** The greeting that tfnbcheck sends at its first cell, news for its status item, or one of its outputs. */
function isOurs(message: KernelMessage.IMessage): boolean {
  if (KernelMessage.isDisplayDataMsg(message)) {
    return !!message.content.metadata?.tfnbcheck;
  }
  const data = KernelMessage.isCommMsgMsg(message) ? message.content.data : null;
  return !!(data?.tfnbcheck_watches || data?.tfnbcheck);
}

/** A restart cancels pending requests, and the user asked for none of these. */
function ignore(): void {}

export const crashPlugin: JupyterFrontEndPlugin<void> = {
  id: 'tfnbcheck:crash',
  description: 'Says why a kernel died, under the cell that was running.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IStateDB],
  activate: (_, notebooks: INotebookTracker, workspace: IStateDB | null) => {
    const memory = new Memory(workspace);
    const followed = new WeakSet<Kernel.IKernelConnection>(); // two views of one notebook share a connection
    const adopt = ({ sessionContext }: NotebookPanel) => {
      const follow = () => {
        const kernel = sessionContext.session?.kernel;
        if (kernel && !followed.has(kernel)) {
          followed.add(kernel);
          new Witness(kernel, memory, () => notebooks.find(view => view.sessionContext === sessionContext));
        }
      };
      sessionContext.kernelChanged.connect(follow);
      follow();
    };
    notebooks.forEach(adopt);
    notebooks.widgetAdded.connect((_, notebook) => adopt(notebook));
  }
};
