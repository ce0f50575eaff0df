"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_READING = "Reading files"

ModelFolder = Annotated[
    Path | None, Option("--model", "-m", metavar="MODEL", help="A trained model's folder. Default: the built-in model.")
]
TaxonomyFile = Annotated[
    Path | None, Option("--taxonomy", metavar="FILE", help="The code list. Default: the labels give one.")
]
Labelled = Annotated[list[Path], Argument(help="Labelled documents.")]
ValidFile = Annotated[
    Path | None,
    Option("--valid", metavar="FILE", help="Labelled rows to tune and calibrate on. Default: some of DATA."),
]
TestFile = Annotated[
    Path | None, Option("--test", metavar="FILE", help="Labelled rows to report on. Default: some of DATA.")
]
Seed = Annotated[int, Option("--seed", metavar="N", help="One seed gives one model.")]
AsJson = Annotated[bool, Option("--json", metavar="", help="Print JSON.")]
Fields = Annotated[
    list[str] | None,
    Option(
        "--field",
        metavar="[NAME=]COLUMN",
        help="A column of text; repeat for more. Default: title, keywords, research field and abstract.",
        rich_help_panel=_READING,
    ),
]
TaxonomySheet = Annotated[
    str | None, Option("--taxonomy-sheet", metavar="NAME", help="The code list's sheet.", rich_help_panel=_READING)
]
TaxonomyEncoding = Annotated[
    str, Option("--taxonomy-encoding", metavar="NAME", help="The code list's encoding.", rich_help_panel=_READING)
]
IdColumn = Annotated[
    str | None, Option("--id-column", metavar="COLUMN", help="The column of ids.", rich_help_panel=_READING)
]
LabelColumn = Annotated[
    list[str] | None,
    Option(
        "--label-column",
        metavar="COLUMN",
        help="The column of labels; repeat for one column per level or per label.",
        rich_help_panel=_READING,
    ),
]
HintColumn = Annotated[
    str | None, Option("--hint-column", metavar="COLUMN", help="The column of hints.", rich_help_panel=_READING)
]
Encoding = Annotated[
    str, Option("--encoding", metavar="NAME", help="The documents' encoding, such as gbk.", rich_help_panel=_READING)
]
Sheet = Annotated[
    str | None, Option("--sheet", metavar="NAME|all", help="The sheet of a workbook.", rich_help_panel=_READING)
]
SkipUnknown = Annotated[
    bool,
    Option(
        "--skip-unknown",
        metavar="",
        help="Leave out rows whose labels are not in the taxonomy.",
        rich_help_panel=_READING,
    ),
]
Recode = Annotated[
    Path | None,
    Option("--recode", metavar="FILE", help="A table of old and new codes, for labels.", rich_help_panel=_READING),
]
