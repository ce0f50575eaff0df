"""`taxopath inspect`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from taxopath.cli import options
from taxopath.cli.display import figures_table, out, plain, print_json, table
from taxopath.cli.inputs import load_model, read_taxonomy
from taxopath.errors import counted, listed

_TREE_LINES = 200
_CELL_CHARACTERS = 60


def inspect(
    path: Annotated[
        Path | None,
        Argument(
            metavar="[FILE|MODEL]", help="Documents, a code list or a model's folder. Default: the built-in model."
        ),
    ] = None,
    taxonomy: options.TaxonomyFile = None,
    as_json: options.AsJson = False,
    fields: options.Fields = None,
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    hint_column: options.HintColumn = None,
    skip_unknown: options.SkipUnknown = False,
    recode: options.Recode = None,
    encoding: options.Encoding = "utf-8",
    sheet: options.Sheet = None,
    taxonomy_encoding: options.TaxonomyEncoding = "utf-8",
    taxonomy_sheet: options.TaxonomySheet = None,
) -> None:
    """Show how a file is read, or what a model holds."""
    from taxopath import Taxonomy, inspect_file

    report: dict[str, Any]
    if path is None and taxonomy:
        own_encoding = encoding if taxonomy_encoding == "utf-8" else taxonomy_encoding  # it is the only file
        tree = Taxonomy.read(taxonomy, encoding=own_encoding, sheet=taxonomy_sheet or sheet)
        report = {"kind": "taxonomy", "source": str(taxonomy), "taxonomy": tree.describe()}
    elif path is None or path.is_dir():
        model = load_model(path)
        report = {"kind": "model", **model.describe(), "taxonomy": model.taxonomy_.describe()}
    else:
        report = inspect_file(
            str(path),
            taxonomy=read_taxonomy(taxonomy, taxonomy_encoding, taxonomy_sheet),
            fields=fields,
            id_column=id_column,
            label_column=label_column,
            hint_column=hint_column,
            skip_unknown=skip_unknown,
            recode=recode,
            encoding=encoding,
            sheet=sheet,
        )
    if as_json:
        print_json(report)
        return
    {"documents": _show_documents, "model": _show_model, "taxonomy": _show_code_list}[report["kind"]](report)
    if report["taxonomy"]:
        if columns := report["taxonomy"]["columns"]:
            _line(f"""\nColumns of the code list for --group-by: {listed((f'"{name}"' for name in columns), 20)}.""")
        _show_levels(report["taxonomy"]["levels"])
        _show_tree(report["taxonomy"]["nodes"])


def _line(text: str = "") -> None:
    out.print(plain(text), soft_wrap=True)


def _show_code_list(report: dict[str, Any]) -> None:
    _line(f"{report['source']}: a code list of {counted(report['taxonomy']['n_nodes'], 'node')}.")


def _show_model(report: dict[str, Any]) -> None:
    for name, value in report.items():
        if name not in ("kind", "taxonomy", "validation"):
            _line(f"{name.replace('_', ' ').capitalize()}: {_in_words(value)}")
    if report["validation"]:
        out.print("\nOn held-aside rows:", figures_table(report["validation"]))


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items() if key != "curves"]
    if isinstance(value, list):
        return listed(value, 20) or "none"
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _show_documents(report: dict[str, Any]) -> None:
    for part in report["tables"]:
        _line(part["source"])
        for role, headers in (part["columns"] | {"unused": part["unused"]}).items():
            if headers:
                _line(f"""  {role:15}{listed((f'"{header}"' for header in headers), 30)}""")
    kinds = {
        "n_labelled": "labelled",
        "n_with_several_labels": "with several labels",
        "n_with_hint": "with a hint",
        "n_without_text": "without text",
    }
    shares = [f"{report[key]:,} {words}" for key, words in kinds.items() if report[key] or key == "n_labelled"]
    _line(f"\n{counted(report['n_rows'], 'row')}: {listed(shares)}.")
    if not report["n_labelled"] and any(part["unused"] and "label" not in part["columns"] for part in report["tables"]):
        _line("To train on it, name the column of codes with --label-column.")
    if first := report["first_rows"]:
        names = list(dict.fromkeys(name for row in first for name in row["cells"]))
        rows = ([row["line"], *(_cut(row["cells"].get(name, "")) for name in names)] for row in first)
        out.print("", table(["line", *names], rows, [0]))
    for key, words in (("empty_nodes", "no examples"), ("thin_nodes", f"fewer than {report['thin_below']} examples")):
        if report[key] and report["n_labelled"]:
            _line(f"\n{counted(len(report[key]), 'node')} with {words}: {listed(report[key], 20)}.")


def _cut(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 1] + "…"


def _show_levels(levels: list[dict[str, int]]) -> None:
    headers = {"level": "Level", "n_nodes": "Nodes", "n_used": "With examples", "n_rows": "Rows"}
    keys = [key for key in headers if key in levels[0]]
    rows = ([f"{level[key]:,}" for key in keys] for level in levels)
    out.print("", table([headers[key] for key in keys], rows, range(len(keys))))


def _show_tree(nodes: list[dict[str, Any]]) -> None:
    """As many whole levels as fit. A node with several parents stands under each."""
    children = defaultdict(list)
    for node in nodes:
        for parent in node["parents"] or [None]:
            children[parent].append(node)
    depth, n_lines, level = 0, 0, children[None]
    while level and (depth == 0 or n_lines + len(level) <= _TREE_LINES):
        depth, n_lines = depth + 1, n_lines + len(level)
        level = [child for node in level for child in children[node["code"]]]

    def lines(parent: str | None, indent: int) -> Iterator[str]:
        for node in children[parent][:_TREE_LINES] if indent < depth else ():
            is_path = node["code"].rpartition(" > ")[2] == node["name"]
            label = node["name"] if is_path else f"{node['code']}  {node['name']}"
            yield "  " * indent + label + (f"  ({node['n_rows']:,})" if "n_rows" in node else "")
            yield from lines(node["code"], indent + 1)

    _line("\n" + "\n".join(lines(None, 0)))
    if level or n_lines > _TREE_LINES:
        _line("\nThis is the top of the tree; --json lists every node.")
