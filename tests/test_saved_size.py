"""Folding never makes a notebook's file larger than a stock kernel's."""

import nbformat
import pytest
from native_lines import HARMLESS, PROBLEM

CELLS = 100  # the saving grows with their number, so it holds for more


def saved(cells):
    def output(one):
        fields = ("name", "text") if one["type"] == "stream" else ("data", "metadata")
        return nbformat.v4.new_output(one["type"], **{name: one[name] for name in fields})

    outputs = [nbformat.v4.new_code_cell(outputs=[output(one) for one in cell]) for cell in cells]
    return len(nbformat.writes(nbformat.v4.new_notebook(cells=outputs)).encode())


def say(text):
    return f"_ = __import__('os').write(2, {text.encode()!r})"


@pytest.mark.parametrize("line", [HARMLESS, PROBLEM], ids=["harmless", "problem"])
def test_one_folded_line_in_every_cell_takes_less_room_than_the_line(kernel, start, line):
    stock = start()
    unfolded = stock.run(say(line))
    stock.wait(lambda: unfolded.stderr == line)  # a thread forwards it, maybe after the cell has ended
    if line is PROBLEM:
        kernel.run(say(line))  # it gets the card, which is no folded line
    ours = [kernel.run(say(line)) for _ in range(CELLS)]
    assert all(cell.shown.startswith("▸ 1 ") for cell in ours)
    assert saved(cell.outputs for cell in ours) < saved([unfolded.outputs] * CELLS)


def test_a_fold_opens_where_its_kind_is_new_or_its_lines_are_many(kernel):
    def opens(text, cell_id):
        return "TensorRT not installed" in kernel.run(say(text), cell_id=cell_id).html

    assert opens(HARMLESS, "first")
    assert not opens(HARMLESS, "second")
    assert opens(HARMLESS, "first")  # running it again has cleared the only explanation
    assert opens(HARMLESS * 20, "third")
