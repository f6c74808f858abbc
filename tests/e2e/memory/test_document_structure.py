"""A note keeps what its document says about it: a table's header, and the headings above it."""

import pytest

COLUMNS = ["branch", "january", "february", "march"]
ROWS = [[f"BR-{1000 + n}", str(n % 79), str(n % 73), str(n % 72)] for n in range(200)]


def table(separator: str, before: str = "", end: str = "\n", rule: str = "") -> str:
    header, *rows = [separator.join(row) + end for row in [COLUMNS, *ROWS]]
    return before + header + rule + "".join(rows)


def note_on(perdure, file: str, text: str, query: str = "BR-1125") -> list[str]:
    perdure("memory", "add", perdure.write(file, text), "--scope", "shared")
    return perdure.json("memory", "search", query, "--scope", "shared")[0]["text"].splitlines()


@pytest.mark.parametrize(
    ("file", "separator", "options"),
    [
        ("sales.csv", ",", {}),
        ("sales.TSV", "\t", {}),
        ("sales.csv", ";", {"before": "\ufeffsep=;\r\n", "end": "\r\n"}),
        ("sales.csv", ",", {"before": "Sales, by branch\n,,,\nIn thousands,,,\n"}),
        ("sales.md", " | ", {"before": "The sales:\n\n", "rule": ":-- | --: | --- | -\n"}),
    ],
)
def test_a_row_far_down_comes_with_the_names_of_its_columns(perdure, file, separator, options):
    note = note_on(perdure, file, table(separator, **options))

    assert note[0] == separator.join(COLUMNS)
    assert separator.join(["BR-1125", "46", "52", "53"]) in note


def test_a_row_with_line_ends_in_a_cell_is_not_cut(perdure):
    rows = [f'BR-{1000 + n},"Ask for ""Ann"",\n\nor for Bob {n}",5" pipe\n' for n in range(200)]

    note = note_on(perdure, "sales.csv", 'branch,"remark\nin full",part\n' + "".join(rows))

    assert note[:2] == ['branch,"remark', 'in full",part']
    assert note[2].startswith("BR-")
    assert note[-1].endswith("pipe")


def test_a_markdown_table_s_header_goes_with_its_own_rows_alone(perdure):
    sales = "# Sales\n" + table(" | ", rule="---|---|---|---\n")
    staff = "\nname | age\n---|---\n" + "".join(f"clerk{n} | 30\n" for n in range(200))
    text = sales + staff + "\n" + "Nothing is known. " * 60 + "\n\nThe end is a zebra.\n"

    assert note_on(perdure, "a.md", text, "clerk150")[:2] == ["Sales", "name | age"]
    assert not any("|" in line for line in note_on(perdure, "a.md", text, "zebra"))


def test_a_session_is_shown_the_row_that_it_asks_about(perdure, model):
    perdure.write("sales.csv", table(","))
    model.replies("52.")

    perdure.run(perdure.agent(knowledge=["sales.csv"]), "What did BR-1125 sell in February?")

    [note] = [each for each in model.requests[0].last.split("[sales.csv:") if "BR-1125,46" in each]
    assert note.splitlines()[1] == ",".join(COLUMNS)


def test_the_section_on_a_subject_comes_before_those_that_mention_it(perdure):
    mentions = "".join(
        f"## Rule {n}\nA refund may follow, as each refund does.\n" for n in range(5)
    )
    text = "# Shop\n## Refunds\nThe money goes back to the card within a week.\n" + mentions

    assert note_on(perdure, "shop.md", text, "How long does a refund take?")[0] == "Shop > Refunds"


@pytest.mark.parametrize("header", [",sales", '"",sales', "\tsales", ",sales,costs"])
def test_a_header_may_leave_its_first_cell_empty(perdure, header):
    separator = "\t" if "\t" in header else ","
    rows = [f"BR-{1000 + n}" + f"{separator}{n}" * header.count(separator) for n in range(200)]

    assert note_on(perdure, "sales.csv", "\n".join([header, *rows]))[0] == header


def test_the_start_of_a_section_comes_before_its_rest(perdure):
    start, rest = (f"{word} words. " * 50 for word in ["Opening", "Closing"])
    text = f"# Tools\n{start}\n\n{rest}\n# Models\nMany.\n"

    assert note_on(perdure, "a.md", text, "tools")[1].startswith("Opening")
