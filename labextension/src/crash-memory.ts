import { IStateDB } from '@jupyterlab/statedb';

const KEY = 'tfnbcheck:watched';
const MAX_KERNELS = 50;

/** Pairs of a kernel's id, which outlasts restarts, and the id of the process in which tfnbcheck was seen. */
type Watched = [string, string][];

/**
 * Which kernels had tfnbcheck, kept for a page that is opened after the crash. It is kept twice: JupyterLab's
 * workspace follows the user to another browser, and Notebook 7 has no workspace. Either may be unavailable.
 */
export class Memory {
  private _queue: Promise<unknown> = Promise.resolve();

  constructor(private _workspace: IStateDB | null) {}

  /** Stores the kernel's process, or with null forgets it. */
  set(kernel: string, process: string | null): void {
    const changed = (all: Watched) => {
      const others = all.filter(([id]) => id !== kernel);
      return (process ? [...others, [kernel, process]] : others).slice(-MAX_KERNELS);
    };
    try {
      localStorage.setItem(KEY, JSON.stringify(changed(fromBrowser())));
    } catch {
      // The user has turned site data off.
    }
    this._queue = this._queue
      .then(async () => this._workspace?.save(KEY, changed(await this._fromWorkspace())))
      .catch(console.error);
  }

  async get(kernel: string): Promise<string | undefined> {
    await this._queue;
    return new Map([...fromBrowser(), ...(await this._fromWorkspace())]).get(kernel);
  }

  private async _fromWorkspace(): Promise<Watched> {
    return pairs(await this._workspace?.fetch(KEY));
  }
}

function fromBrowser(): Watched {
  try {
    return pairs(JSON.parse(localStorage.getItem(KEY) ?? '[]'));
  } catch {
    return [];
  }
}

function pairs(stored: unknown): Watched {
  return Array.isArray(stored) ? (stored.filter(Array.isArray) as Watched) : [];
}
