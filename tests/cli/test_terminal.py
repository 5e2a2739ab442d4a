from webhook.cli.terminal import LONGEST_CELL, LONGEST_PROSE, Cell, table


def test_columns_line_up_and_text_is_never_markup(capsys):
    table(("NAME", "STATE", "WHY"), [("[red]a[/]", Cell("ok", "green"), ":smile:"), ("b", "", "[/oops]")])
    assert capsys.readouterr().out.splitlines() == [
        "NAME        STATE   WHY",
        "[red]a[/]   ok      :smile:",
        "b                   [/oops]",
    ]


def test_a_huge_name_is_cut_and_does_not_pad_every_row(capsys):
    table(("NAME", "WHY"), [("x" * 2**20, "y" * 2**20), ("b", "short")])
    _, huge, other = capsys.readouterr().out.splitlines()
    assert huge.split() == ["x" * LONGEST_CELL + "...", "y" * LONGEST_PROSE + "..."]
    assert len(other) < 2 * LONGEST_CELL
