import { isCodeCellModel } from '@jupyterlab/cells';
import { INotebookModel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

type Own = { name?: string } | undefined;

/** A reloaded page has forgotten which output an update is for, so a card would stay red after its fix. */
export function applyUpdate(notebook: INotebookModel, message: KernelMessage.IMessage): void {
  if (!KernelMessage.isUpdateDisplayDataMsg(message)) {
    return;
  }
  const { data, metadata } = message.content;
  const name = (metadata?.tfnbcheck as Own)?.name;
  for (const cell of name ? notebook.cells : []) {
    for (let index = 0; isCodeCellModel(cell) && index < cell.outputs.length; index++) {
      const output = cell.outputs.get(index);
      const same = (output.metadata.tfnbcheck as Own)?.name === name;
      if (same && JSON.stringify(output.data) !== JSON.stringify(data)) {
        cell.outputs.set(index, { output_type: 'display_data', data, metadata });
      }
    }
  }
}
