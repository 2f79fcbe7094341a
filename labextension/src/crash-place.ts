import { ICodeCellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IDisplayData } from '@jupyterlab/nbformat';
import { NotebookPanel } from '@jupyterlab/notebook';

/** `Place` in tfnbcheck/store/crashes.py, and the number that the notice gives the cell. */
export type Place = { id: string; checksum: number | null; number: number | null };

/** Shows the notice under the cell that was running. `origin` is the id of the cell that has it already, if any. */
export function placeNotice(notebook: NotebookPanel, notice: IDisplayData, place: Place, origin: unknown): void {
  const { content } = notebook;
  const cells = codeCells(notebook);
  const from = cells.find(cell => cell.id === origin);
  const target = findCell(notebook, place);
  // Under a cell that is about to run again, the notice would be taken for that run's result.
  if (from && (!target || target === from || target.executionState === 'running')) {
    return;
  }
  const home = target ?? cells[0];
  if (home) {
    [home, from].forEach(cell => cell && removeNotices(cell));
    home.outputs.add(notice);
    if (target?.executionCount === null && target.executionState !== 'running') {
      target.executionCount = place.number; // a cell gets its number from the reply, which never came
    }
    const widget = content.widgets.find(cell => cell.model === home);
    if (widget && !from) {
      content.scrollToCell(widget, 'smart').catch(console.error);
    }
  }
}

function codeCells(notebook: NotebookPanel): ICodeCellModel[] {
  return notebook.content.widgets.map(cell => cell.model).filter(isCodeCellModel);
}

/** By id, or else by source. Among cells with the same source, the one with no number is the one that never ended. */
export function findCell(notebook: NotebookPanel, place: Place): ICodeCellModel | undefined {
  const cells = codeCells(notebook);
  const same = cells.filter(cell => adler32(cell.sharedModel.getSource()) === place.checksum);
  return cells.find(cell => cell.id === place.id) ?? same.find(cell => cell.executionCount === null) ?? same[0];
}

function adler32(text: string): number {
  let [low, high] = [1, 0];
  for (const byte of new TextEncoder().encode(text)) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return high * 65536 + low;
}

/** They are emptied, because JupyterLab finds the outputs that a kernel updates by their positions. */
function removeNotices(cell: ICodeCellModel): void {
  for (let index = 0; index < cell.outputs.length; index++) {
    if ((cell.outputs.get(index).metadata.tfnbcheck as { crash?: true } | undefined)?.crash) {
      cell.outputs.set(index, { output_type: 'display_data', data: { 'text/plain': '' }, metadata: {} });
    }
  }
}
